/* The one harness that holds a backend to "cpu:portable", bit for bit, on awkward shapes and
 * extreme words. Every output lies between guards, and inputs must come back unchanged.
 *
 * Each function opens the backend called `name`, and fails the running Criterion test at the
 * first difference. "cpu:portable" is itself held to the naive code of naive.h. */
#ifndef CASTOR_TESTS_SUPPORT_COMPARE_H
#define CASTOR_TESTS_SUPPORT_COMPARE_H

#include "tests/support/backend_pair.h"

void compare_memory(const char *name); /* upload, download and zero */
void compare_prg(const char *name);
void compare_walks(const char *name); /* combine and multiply */
void compare_axes(const char *name);  /* sum and take */
void compare_gemm(const char *name);
void compare_conv(const char *name);
void compare_elements(const char *name);

/* One product of two pairs, for shapes that matter to one backend. No stride may be negative. */
void compare_one_gemm(const char *name, const gemm_params *params, word_fill fill);
void compare_one_conv(const char *name, const conv_params *params);

#endif
