/* Sweep a working set, a file in RAM, for ever.
 *
 *   memory write|read COUNTERS FILE BYTES    returns once the sweeps are steady
 *   memory rate COUNTERS BYTES_PER_S         slows them down
 *   memory pid COUNTERS                      prints the id of the process that sweeps
 *   memory check COUNTERS                    prints how many pages were found wrong
 *
 * A page's content follows from its place and its generation, and every visit checks it.
 * A page that a migration left stale is therefore caught before it is overwritten.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, WORDS = PAGE / 8, LARGEST_BATCH = 16, WARM_UP_SWEEPS = 2 };
static const double LONGEST_CATCH_UP_S = 0.02, SHORTEST_SLEEP_S = 0.002, LONGEST_SLEEP_S = 0.05;

struct counters {
    uint64_t bytes, unused[2], wrong_pages, check_wanted, bytes_per_s, sweeper_pid;
};

static volatile struct counters *counters;
static uint64_t *set, noise[WORDS];
static size_t pages;

static void *map(const char *path, size_t size)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || fallocate(file, 0, 0, size))
        err(1, "%s", path);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED)
        err(1, "%s", path);
    return start;
}

static uint64_t scramble(uint64_t x)
{
    for (int i = 0; i < 3; i++)
        x = (x ^ x >> 31) * 0x9e3779b97f4a7c15 + 1;
    return x;
}

static uint64_t key(size_t index, uint64_t generation)
{
    return scramble(scramble(generation) ^ index);
}

static void check(size_t index, uint64_t generation)
{
    uint64_t *page = set + index * WORDS, expected = key(index, generation), difference = 0;
    for (int i = 0; i < WORDS; i++)
        difference |= page[i] ^ noise[i] ^ expected;
    if (difference)
        counters->wrong_pages++;
}

static void stamp(size_t index, uint64_t generation)
{
    uint64_t *page = set + index * WORDS, fresh = key(index, generation);
    for (int i = 0; i < WORDS; i++)
        page[i] = noise[i] ^ fresh;
}

static double now_s(void)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    return clock.tv_sec + clock.tv_nsec / 1e9;
}

/* Call after each page. A fast writer looks at the clock only once for a batch of pages. */
static void pace(double page_s)
{
    static double due;
    static int batch;
    if (++batch < LARGEST_BATCH && batch * page_s < SHORTEST_SLEEP_S)
        return;
    /* A real workload does not make up for a stall with a burst, so neither does this. */
    double now = now_s();
    due = fmax(due, now - LONGEST_CATCH_UP_S) + batch * page_s;
    batch = 0;
    for (; due > now + SHORTEST_SLEEP_S && !counters->check_wanted; now = now_s())
        usleep(fmin(due - now, LONGEST_SLEEP_S) * 1e6);
}

/* A command's process group is killed when it returns, so it waits until the daemon has left. */
static void detach(void)
{
    counters->sweeper_pid = 0;
    pid_t child = fork();
    if (child > 0) {
        while (!counters->sweeper_pid)
            usleep(2000);
        exit(0);
    }
    if (child < 0 || daemon(0, 0))
        err(1, "daemon");
    counters->sweeper_pid = getpid();
}

static _Noreturn void sweep(int writing)
{
    uint64_t generation = 0;
    for (uint64_t sweeps = 0;; sweeps++, generation += writing) {
        if (sweeps == WARM_UP_SWEEPS)
            detach();
        for (size_t index = 0; index < pages; index++) {
            if (counters->check_wanted) {
                for (size_t each = 0; each < pages; each++)
                    check(each, generation + (writing && each < index));
                counters->check_wanted = 0;
            }
            check(index, generation);
            if (writing)
                stamp(index, generation + 1);
            counters->bytes += PAGE;
            if (counters->bytes_per_s)
                pace(PAGE / (double)counters->bytes_per_s);
        }
    }
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "check")) {
        counters = map(argv[2], PAGE);
        for (counters->check_wanted = 1; counters->check_wanted; usleep(2000))
            if (kill(counters->sweeper_pid, 0))
                errx(1, "the program that sweeps the pages has died");
        printf("%" PRIu64 "\n", counters->wrong_pages);
        return 0;
    }
    if (argc == 3 && !strcmp(argv[1], "pid")) {
        counters = map(argv[2], PAGE);
        printf("%" PRIu64 "\n", counters->sweeper_pid);
        return 0;
    }
    if (argc == 4 && !strcmp(argv[1], "rate")) {
        counters = map(argv[2], PAGE);
        counters->bytes_per_s = atoll(argv[3]);
        return 0;
    }
    if (argc != 5)
        errx(2, "usage: memory write|read|rate|pid|check ...");
    pages = atoll(argv[4]) / PAGE;
    counters = map(argv[2], PAGE);
    set = map(argv[3], pages * PAGE);
    for (int i = 0; i < WORDS; i++)
        noise[i] = scramble(~(uint64_t)i);
    for (size_t index = 0; index < pages; index++)
        stamp(index, 0);
    sweep(!strcmp(argv[1], "write"));
}
