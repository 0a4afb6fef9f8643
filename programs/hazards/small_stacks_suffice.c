// Hot functions and a contended mutex are used on the smallest thread stack, a small fiber and a small signal stack.
//
// build: -Wl,-z,now
#include "announce.h"
#include "run_hot.h"
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static stack_t fiber_stack, signal_stack;

static stack_t guarded_stack(size_t size) {
    char *guard = mmap(NULL, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && mprotect(guard, 4096, PROT_NONE) == 0);
    return (stack_t){.ss_sp = guard + 4096, .ss_size = size};
}

static void lock_and_work(void) {
    for (int i = 0; i < 20; i++) {
        pthread_mutex_lock(&mutex);
        hot_leaf();
        pthread_mutex_unlock(&mutex);
    }
}

static void handle(int number) {
    (void)number;
    lock_and_work();
}

static void *on_small_thread(void *unused) {
    CHECK(sigaltstack(&signal_stack, NULL) == 0 && raise(SIGUSR1) == 0);
    static ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = fiber_stack;
    fiber.uc_link = &back;
    makecontext(&fiber, lock_and_work, 0);
    swapcontext(&back, &fiber);
    lock_and_work();
    return unused;
}

static void run_small_thread(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, on_small_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(void) {
    fiber_stack = guarded_stack(8192);
    signal_stack = guarded_stack(sysconf(_SC_MINSIGSTKSZ) + 4096);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    run_hot_pair(run_small_thread, lock_and_work);
    announce("no stack overflowed");
}
