/* A plan with every kind of step, for an input of [SAMPLE_ROWS][SAMPLE_COLUMNS] floats, an input of
 * as many indices, and a square weight. It may be made for fewer rows. */
#ifndef CASTOR_TESTS_UNIT_RUNTIME_SAMPLE_H
#define CASTOR_TESTS_UNIT_RUNTIME_SAMPLE_H

#include "tests/support/local_job.h"

enum { SAMPLE_ROWS = 1024, SAMPLE_COLUMNS = 8 };

plan *sample_plan(int64_t rows);

/* Every float input is `x`, every index `index`, and the weight is `w` times the identity. The
 * values last until the next call. */
local_setup sample_setup(int parties, double x, double index, double w);

#endif
