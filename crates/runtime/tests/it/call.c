/* Makes each system call that is given as NUMBER[,ARGUMENT...] and prints its errno, or 0.
   An `i` before the number makes it as a 32-bit x86 program would. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **calls) {
    for (int call = 1; call < count; call++) {
        char *text = calls[call];
        int narrow = *text == 'i', error = 0;
        unsigned long words[4] = {0};
        text += narrow;
        for (int word = 0; word < 4 && *text; word++) words[word] = strtoul(text + (*text == ','), &text, 0);
        if (narrow) {
#ifdef __x86_64__
            __asm__ volatile("int $0x80" : "=a"(error) : "a"(words[0]), "b"(words[1]), "c"(words[2]), "d"(words[3])
                             : "memory", "r8", "r9", "r10", "r11");
            error = error < 0 ? -error : 0;
#endif
        } else if (syscall(words[0], words[1], words[2], words[3], 0L, 0L, 0L) < 0) {
            error = errno;
        }
        printf("%d ", error);
    }
    return 0;
}
