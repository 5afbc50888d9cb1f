/* A stream that keeps both kinds of state. Each step takes a row x of STREAM_WIDTH, adds it to a
 * cache and to a sum, and gives that sum and the products of x with the cache's newest rows. */
#ifndef CASTOR_TESTS_UNIT_RUNTIME_STREAM_SAMPLE_H
#define CASTOR_TESTS_UNIT_RUNTIME_STREAM_SAMPLE_H

#include "tests/support/local_job.h"

/* The first step reads one row, the next two read three, and the rest read STREAM_WINDOW. */
enum { STREAM_WIDTH = 512, STREAM_WINDOW = 8, STREAM_STEPS = 6 };
enum { STREAM_PRODUCTS, STREAM_SUM };

plan_sequence *stream_sample(void);

/* All of step i's x is numbers[i]. The inputs last until the next call. */
local_setup stream_setup(int parties, const double numbers[STREAM_STEPS]);

#endif
