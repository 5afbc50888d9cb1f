#include "cli/model_file.h"

#include "cli/options.h"
#include "cli/output/report.h"

enum { LEAST_FRAC_BITS = 12, MOST_FRAC_BITS = 22 };

int model_file_load(castor_model **out, const call *self, const char *path, unsigned flags) {
    *out = NULL;
    int frac_bits = 0;
    STEP(call_number(&frac_bits, self, &option_frac_bits, LEAST_FRAC_BITS, MOST_FRAC_BITS));
    if (call_has(self, &option_public_weights))
        flags |= CASTOR_PUBLIC_WEIGHTS;
    progress("reading the model");
    return checked(castor_model_load(out, path, frac_bits, flags));
}
