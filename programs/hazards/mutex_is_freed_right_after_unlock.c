// The last user of a mutex unmaps it as soon as it has the lock, which may be before the other's unlock has returned.
#include "announce.h"
#include "run_hot.h"
#include <sys/mman.h>

enum { OBJECTS = 3000 };
static struct object {
    pthread_mutex_t mutex;
    int users;
} *objects[OBJECTS];

static void *release_each(void *index) {
    for (int i = 0; i < OBJECTS; i++) {
        pthread_mutex_lock(&objects[i]->mutex);
        spin_work(1, 20000);
        bool last = --objects[i]->users == 0;
        pthread_mutex_unlock(&objects[i]->mutex);
        if (last) CHECK(pthread_mutex_destroy(&objects[i]->mutex) == 0 && munmap(objects[i], 4096) == 0);
    }
    return index;
}

int main(void) {
    for (int i = 0; i < OBJECTS; i++) {
        objects[i] = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *objects[i] = (struct object){PTHREAD_MUTEX_INITIALIZER, 2};
    }
    run_threads(2, release_each);
    announce("nothing touched a freed mutex");
}
