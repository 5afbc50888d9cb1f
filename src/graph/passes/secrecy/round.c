#include "graph/passes/secrecy/round.h"

#include <math.h>

#include "base/util.h"
#include "plan/fixed.h"

static bool is_power_of_two(float size) {
    int exponent = 0;
    return frexpf(size, &exponent) == 0.5F;
}

/* d if size is d times a power of ten, for a d from 1 to 10, and else 0. */
static double only_digit(float size) {
    double unit = pow(10, floor(log10((double)size))), digit = rint(size / unit);
    return (float)(digit * unit) == size ? digit : 0;
}

bool number_is_sentinel(double number) {
    if (!(fabs(number) < 0x1p63))
        return true;
    float size = (float)fabs(number);
    return -size <= PUBLIC_ATTENTION_MASK_THRESHOLD &&
           (is_power_of_two(size) || only_digit(size) != 0);
}

bool number_is_round(double number) {
    /* Of hard sigmoids and leaky units, of GELU as a sigmoid, of pixels, and float16's largest. */
    static const float usual[] = {1.0F / 6, 0.2F, 1.702F, 255, 1.0F / 255, 65504};
    if (number_is_sentinel(number))
        return true;
    float size = (float)fabs(number);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (size == usual[i])
            return true;
    return (size <= 10 && size == rintf(size)) || is_power_of_two(size) || only_digit(size) == 1 ||
           only_digit(size) == 10;
}
