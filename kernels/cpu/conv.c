#include "kernels/cpu/internal.h"

static int64_t volume(const int64_t sizes[CONV_AXES]) {
    return sizes[0] * sizes[1] * sizes[2];
}

static void add_tap(uint64_t *out, const uint64_t *image, uint64_t weight, int64_t tap,
                    const conv_params *p) {
    int64_t t[] = {tap / p->window[2] / p->window[1], tap / p->window[2] % p->window[1],
                   tap % p->window[2]};
    for (int64_t line = 0; line < p->out[0] * p->out[1]; line++) {
        int64_t z = line / p->out[1] * p->stride[0] + t[0] * p->dilation[0] - p->pad[0];
        int64_t y = line % p->out[1] * p->stride[1] + t[1] * p->dilation[1] - p->pad[1];
        if (z < 0 || z >= p->in[0] || y < 0 || y >= p->in[1])
            continue;
        for (int64_t i = 0; i < p->out[2]; i++) {
            int64_t x = i * p->stride[2] + t[2] * p->dilation[2] - p->pad[2];
            if (x >= 0 && x < p->in[2])
                out[line * p->out[2] + i] += weight * image[(z * p->in[1] + y) * p->in[2] + x];
        }
    }
}

void cpu_conv(backend *self, uint64_t *out, const factors *in, const conv_params *p) {
    int64_t taps = volume(p->window), channels = p->channels / p->groups;
    cpu_zero(self, out, (size_t)(p->images * p->filters * volume(p->out)) * sizeof *out);
    for (int64_t plane = 0; plane < p->images * p->filters; plane++) {
        int64_t filter = plane % p->filters, group = filter / (p->filters / p->groups);
        factors f = cpu_factors_at(
            in, (plane / p->filters * p->channels + group * channels) * volume(p->in),
            filter * channels * taps);
        for (int pair = 0; pair < cpu_pairs(in); pair++)
            for (int64_t k = 0; k < channels * taps; k++)
                add_tap(out + plane * volume(p->out), f.a[pair] + k / taps * volume(p->in),
                        f.b[pair][k], k % taps, p);
    }
}
