/* A short comparison of a device with the portable CPU kernels, on fixed public data. */
#ifndef CASTOR_KERNELS_KNOWN_ANSWER_H
#define CASTOR_KERNELS_KNOWN_ANSWER_H

#include "kernels/backend.h"

/* Sets *differing to the name of the first operation whose bits differ, or to NULL if none does.
 * A failure means that the comparison could not be made. */
castor_status known_answer_all(const char **differing, backend *device);

/* The same for matrix products and convolutions alone. */
castor_status known_answer_products(const char **differing, backend *device);

#endif
