/* Runs a command, and counts the lines of its output where the heartbeat reads them.
 *
 *   count-lines start COUNTERS COMMAND...
 *   count-lines await COUNTERS SECONDS      waits for one more line, or says why none came
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { KEPT = 400 };

static struct state {
    volatile uint64_t lines, unused[2];
    volatile int ended, status;
    /* The end of all that it printed, errors included. */
    char said[KEPT + 1];
} *state;

static void take(struct pollfd *from, int counted)
{
    static char text[KEPT + 4096];
    size_t kept = strlen(state->said);
    memcpy(text, state->said, kept);
    ssize_t size = read(from->fd, text + kept, 4096);
    if (size <= 0) {
        from->fd = -1;
        return;
    }
    for (ssize_t at = 0; at < size; at++)
        state->lines += counted && text[kept + at] == '\n';
    size_t last = kept + size < KEPT ? kept + size : KEPT;
    memcpy(state->said, text + kept + size - last, last);
    state->said[last] = 0;
}

static int start(char **command)
{
    /* On a pipe, most programs would hold their lines back until a buffer is full. */
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), errors[2], status;
    if (terminal < 0 || unlockpt(terminal) || pipe2(errors, O_CLOEXEC) || daemon(1, 0))
        err(1, "cannot start");
    int output = open(ptsname(terminal), O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (!fork()) {
        dup2(output, 1);
        dup2(errors[1], 2);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    close(output);
    close(errors[1]);
    struct pollfd sources[] = {{terminal, POLLIN, 0}, {errors[0], POLLIN, 0}};
    for (int ready = 1, gone = 0; ready || !gone;) {
        gone = gone || waitpid(-1, &status, WNOHANG) > 0;
        ready = poll(sources, 2, gone ? 0 : 100);
        for (int each = 0; each < 2; each++)
            if (sources[each].revents)
                take(&sources[each], each == 0);
    }
    state->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    state->ended = 1;
    return 0;
}

static int await(int seconds)
{
    uint64_t lines = state->lines;
    time_t deadline = time(NULL) + seconds;
    while (!state->ended && state->lines == lines && time(NULL) < deadline)
        usleep(5000);
    if (state->ended)
        printf("exited with status %d\n%s", state->status, state->said);
    else if (state->lines == lines && seconds)
        printf("printed no line for %d s\n%s", seconds, state->said);
    return 0;
}

int main(int count, char **words)
{
    int file = count > 3 ? open(words[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (file < 0 || ftruncate(file, sizeof *state))
        err(2, "no file of counters");
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return strcmp(words[1], "start") ? await(atoi(words[3])) : start(words + 3);
}
