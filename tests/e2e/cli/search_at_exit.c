/* Linked into castor, this searches its memory as it exits. Each word of $SEARCH_FOR is some bytes,
 * inverted and in hexadecimal, and a last line on standard error has 1 for each that was found. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/memory_search.h"

__attribute__((destructor)) static void search(void) {
    const char *rest = getenv("SEARCH_FOR");
    unsigned char inverted[64];
    size_t bytes = 0;
    while (rest && *rest &&
           sodium_hex2bin(inverted, sizeof inverted, rest, strcspn(rest, " "), NULL, &bytes,
                          &rest) == 0) {
        fputc(memory_holds(inverted, bytes) ? '1' : '0', stderr);
        rest += *rest == ' ';
    }
}
