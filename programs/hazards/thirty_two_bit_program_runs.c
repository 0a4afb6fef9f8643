// A 32-bit program, without libc so that it needs no 32-bit libraries.
//
// needs: test -e /proc/sys/abi/vsyscall32
// build: -m32 -nostdlib -static -fno-pie
void _start(void) {
    enum { EXIT = 1, WRITE = 4 };
    static const char text[] = "ran in 32 bits\n";
    for (volatile int i = 0; i < 50000000; i++) {}
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(WRITE), "b"(1), "c"(text), "d"(sizeof text - 1) : "memory");
    __asm__ volatile("int $0x80" : : "a"(EXIT), "b"(result < 0));
}
