/* What the fuzz targets share. `make fuzz` builds and runs them. */
#ifndef CASTOR_TESTS_FUZZ_FUZZ_H
#define CASTOR_TESTS_FUZZ_FUZZ_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/status.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                      \
    ((condition)                                                                                \
         ? (void)0                                                                              \
         : (fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #condition, castor_error()), \
            abort()))
#define MUST(call) REQUIRE((call) == CASTOR_OK)

/* The control target's input is pieces, each after this mark and a byte that says what it is. */
#define PIECE_MARK "\xff\xfe\xfd"
enum { PIECE_MESSAGE = 'M', PIECE_BYTES = 'B', PIECE_CALLER = '0' /* plus a member's place */ };

#endif
