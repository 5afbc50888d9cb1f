/* What one party receives from the other, when the same call is made twice on the same shares. */
#include <math.h>

#include "session/session.h"
#include "tests/unit/session/party.h"

SCRATCH_SUITE(privacy);

/* Shorter messages are the parties' statements of their calls, which are public. */
enum { COUNT = 2048, LEAST_BYTES = 256, MOST_BYTES = 1 << 21 };

typedef struct {
    uint8_t bytes[MOST_BYTES];
    size_t count;
} hearing;

static _Thread_local transport untapped;
static _Thread_local hearing *heard;

static castor_status tap(transport *network, const segment *out, size_t out_count,
                         const segment *in, size_t in_count) {
    TRY(untapped.exchange(network, out, out_count, in, in_count));
    for (const segment *each = in; each < in + in_count; each++)
        if (each->bytes >= LEAST_BYTES && heard->count + each->bytes <= MOST_BYTES) {
            memcpy(heard->bytes + heard->count, each->data, each->bytes);
            heard->count += each->bytes;
        }
    return CASTOR_OK;
}

typedef struct {
    castor_share *x;
    castor_sgd *sgd;
    int recipient;
} scene;

typedef void deed(const scene *);

static void listen_to(hearing *into, castor_session *s, deed *act, const scene *on) {
    transport *network = &s->member->peers.mesh.transport;
    untapped = *network;
    heard = into;
    heard->count = 0;
    network->exchange = tap;
    act(on);
    *network = untapped;
}

/* A chi-squared test of the bytes of a, less those of b, that chance fails once in 10^12. */
static bool looks_uniform(const hearing *a, const hearing *b) {
    double counts[256] = {0}, expected = (double)a->count / 256, score = 0;
    for (size_t i = 0; i < a->count; i++)
        counts[(uint8_t)(a->bytes[i] - (b ? b->bytes[i] : 0))]++;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        score += pow(counts[i] - expected, 2) / expected;
    return score < 460;
}

static void multiply(const scene *on) {
    OK(castor_share_status(castor_mul(on->x, on->x)));
}

static void rectify(const scene *on) {
    OK(castor_share_status(castor_relu(on->x)));
}

static void reveal(const scene *on) {
    castor_array got;
    OK(castor_open(&got, on->x, on->recipient));
    castor_array_free(&got);
}

static void train(const scene *on) {
    OK(castor_backward(castor_sum(castor_mul(on->x, on->x), 0)));
    OK(castor_sgd_step(on->sgd));
}

PARTY_TEST(privacy, no_mask_serves_twice, .parties = 2) {
    static hearing hearings[2][2];
    hearing *first = hearings[castor_session_party(s)], *second = first + 1;
    castor_module *module = NULL;
    OK(castor_module_create(&module, s));
    scene on = {castor_parameter(module, castor_empty(s, CASTOR_FLOAT64, SHAPED(COUNT))), NULL,
                CASTOR_EVERYONE};
    OK(castor_sgd_create(&on.sgd, module, 0.1, 0.9));
    deed *deeds[] = {multiply, rectify, reveal, train};
    for (size_t i = 0; i < COUNT_OF(deeds); i++) {
        listen_to(first, s, deeds[i], &on);
        listen_to(second, s, deeds[i], &on);
        cr_expect(first->count >= (size_t)8 * COUNT && first->count == second->count, "deed %zu",
                  i);
        cr_expect(looks_uniform(first, NULL) && looks_uniform(first, second), "deed %zu", i);
        cr_expect(!looks_uniform(first, first), "a repeated mask would pass");
    }
    /* Only a recipient gets the other's shares of the values and of the alarm. */
    listen_to(second, s, reveal, &on);
    on.recipient = 0;
    listen_to(first, s, reveal, &on);
    cr_expect_eq(second->count - first->count,
                 castor_session_party(s) == 0 ? 0 : (size_t)8 * (COUNT + ALARM_LEVELS));
}

/* As if party 0 had ordered other masks than the plan that the last party is about to run. */
PARTY_TEST(privacy, the_dealer_deals_only_for_the_plan_of_every_party, .parties = 3,
           .failure = "party 0 and party 2 ask it to deal for different plans") {
    castor_share *x = floats(s, SHAPED(2), NUMBERS(1, -2));
    HOLDS(castor_relu(x), 1, 0);
    for (size_t slot = 0; castor_session_party(s) == 2 && slot < PLAN_SLOTS; slot++)
        s->member->slot_hashes[slot][0] ^= 1;
    REFUSED(castor_share_status(castor_relu(x)), CASTOR_NETWORK, "different plans");
}
