/* Preloaded into QEMU, makes each thread that sends or receives take PERCENT more CPU time. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/socket.h>
#include <time.h>

/* Reading a thread's clock is a system call, so it is done only this often. */
enum { EVERY = 64 };

static double cpu_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static void waste(void)
{
    static __thread unsigned calls;
    static __thread double since;
    if (calls++ % EVERY)
        return;
    double now = cpu_s(), until = since ? now + (now - since) * PERCENT / 100 : now;
    do
        since = cpu_s();
    while (since < until);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
    static __typeof__(sendmsg) *real;
    real = real ? real : dlsym(RTLD_NEXT, "sendmsg");
    waste();
    return real(socket, message, flags);
}

ssize_t recvmsg(int socket, struct msghdr *message, int flags)
{
    static __typeof__(recvmsg) *real;
    real = real ? real : dlsym(RTLD_NEXT, "recvmsg");
    waste();
    return real(socket, message, flags);
}
