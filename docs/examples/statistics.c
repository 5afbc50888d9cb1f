/* The mean and variance of all the parties' salaries. Nobody learns another's.
 *     scripts/run_parties.py --parties 3 build/examples/statistics */
#include <castor/castor.h>
#include <stdio.h>

enum { STAFF = 4 };

static castor_status compute(castor_session *session) {
    int me = castor_session_party(session), parties = castor_session_parties(session);
    double salaries[STAFF] = {41.5 + me, 38, 52.25 + 10 * me, 47}; /* in thousands */

    castor_share *parts[CASTOR_MAX_PARTIES];
    for (int owner = 0; owner < parties; owner++)
        parts[owner] = castor_input(session, owner, CASTOR_FLOAT64, CASTOR_SHAPE(STAFF), salaries);
    castor_share *all = castor_concat(parts, (size_t)parties, 0);

    /* A failure anywhere above travels as NULL, and shows here. */
    castor_array mean, variance = {0};
    castor_status status = castor_open(&mean, castor_mean(all, 0), CASTOR_EVERYONE);
    if (status == CASTOR_OK)
        status = castor_open(&variance, castor_var(all, 0, 1), CASTOR_EVERYONE);
    if (status == CASTOR_OK)
        printf("party %d: mean %.2f, variance %.2f\n", me, mean.values[0], variance.values[0]);
    castor_array_free(&mean);
    castor_array_free(&variance);
    return status;
}

int main(void) {
    castor_session *session = NULL;
    castor_status status = castor_session_open(&session, NULL, NULL, NULL);
    if (status == CASTOR_OK)
        status = compute(session);
    if (castor_session_close(session) == CASTOR_OK && status == CASTOR_OK)
        return 0;
    fprintf(stderr, "%s\n", castor_error());
    return 1;
}
