#include <stddef.h>

#include "castor/cluster.h"
#include "cli/command.h"
#include "cli/output/report.h"

static const option option_party = {.name = "party",
                                    .value = "HOST:PORT",
                                    .help = "a party's address; give 2 to 8 of them",
                                    .repeats = true};
static const option option_dealer = {
    .name = "dealer", .value = "HOST:PORT", .help = "the dealer's address"};

static int make_cluster(const call *self) {
    const char *parties[CASTOR_MAX_PARTIES], *dealer = NULL, *folder = self->operands[0];
    size_t count = 0;
    for (int i = 0; i < self->given_count; i++)
        if (self->given[i].option == &option_party && count++ < CASTOR_MAX_PARTIES)
            parties[count - 1] = self->given[i].value;
    if (count < CASTOR_MIN_PARTIES || count > CASTOR_MAX_PARTIES)
        return refuse("a cluster has %d to %d parties, each given as --party HOST:PORT, not %zu",
                      CASTOR_MIN_PARTIES, CASTOR_MAX_PARTIES, count);
    STEP(call_require(&dealer, self, &option_dealer));
    STEP(checked(castor_cluster_init(folder, parties, count, dealer)));
    note("wrote cluster.ini, party0.key to party%zu.key, dealer.key and admin.key in %s", count - 1,
         folder);
    return 0;
}

const command init_command = {
    .name = "init",
    .operands = "DIR",
    .least = 1,
    .most = 1,
    .summary = "Write a cluster file and all its keys, for a trial",
    .details = "Whoever holds all these keys can learn every secret. In earnest, each operator\n"
               "runs 'castor keygen' and hands over only the public key. For replicas, give\n"
               "each daemon a list of addresses, with commas between.",
    .example = "castor init trial --party 127.0.0.1:7700 --party 127.0.0.1:7701 \\\n"
               "    --dealer 127.0.0.1:7702",
    .options = {&option_party, &option_dealer},
    .run = make_cluster,
};
