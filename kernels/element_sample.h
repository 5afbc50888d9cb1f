/* Valid arguments for every element kernel, for comparing one backend with another. */
#ifndef CASTOR_KERNELS_ELEMENT_SAMPLE_H
#define CASTOR_KERNELS_ELEMENT_SAMPLE_H

#include "protocol/element/args.h"

enum { SAMPLE_VARIANTS = 4, SAMPLE_STREAMS = 3, SAMPLE_BYTES = 80 << 10 };

/* Fills in all of `args` but its pointers, and returns the number of rows. Each of out[], in[] and
 * `sent` needs SAMPLE_BYTES, and `records` SAMPLE_STREAMS times that. They may hold any bytes. */
size_t element_sample(element_args *args, element_kernel kernel, int variant);

#endif
