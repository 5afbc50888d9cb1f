#include "cluster/mesh.h"

#include "base/util.h"
#include "net/channel_state.h"
#include "tests/support/hosts.h"

TestSuite(mesh, .fini = hosts_close, .timeout = 90);

typedef struct {
    int index, parties;
    size_t bytes;
    channel *links[MAX_PARTIES], *dealer;
    bool right;
    pthread_t thread;
} player;

/* Each message is sent in two segments and received in two others. */
static bool swap_with_all(const player *self, transport *network) {
    segment out[2 * MAX_PARTIES], in[2 * MAX_PARTIES];
    size_t count = 0, bytes = self->bytes;
    for (int party = 0; party < self->parties; party++) {
        if (party != self->index) {
            out[count] = (segment){party, pattern(bytes, 8 * self->index + party), bytes / 3};
            in[count++] = (segment){party, malloc(bytes + 1), bytes / 2};
        }
    }
    for (size_t i = 0; i < count; i++) {
        out[count + i] =
            (segment){out[i].party, (char *)out[i].data + bytes / 3, bytes - bytes / 3};
        in[count + i] = (segment){in[i].party, (char *)in[i].data + bytes / 2, bytes - bytes / 2};
    }
    bool right = network->exchange(network, out, 2 * count, in, 2 * count) == CASTOR_OK;
    for (size_t i = 0; i < count; i++) {
        uint8_t *expected = pattern(bytes, 8 * in[i].party + self->index);
        right = right && memcmp(in[i].data, expected, bytes) == 0;
        free(expected);
        free(in[i].data);
        free(out[i].data);
    }
    return right;
}

static void *play(void *context) {
    player *self = context;
    mesh network;
    mesh_init(&network, self->links, self->parties, self->dealer);
    int dealt = -1;
    self->right = swap_with_all(self, &network.transport) &&
                  network.transport.take(&network.transport, &dealt, sizeof dealt) == CASTOR_OK &&
                  dealt == self->index && mesh_cipher_seconds(&network) > 0;
    return NULL;
}

static void play_round(player *players, transport *dealer, size_t bytes) {
    int parties = players->parties;
    for (int i = 0; i < parties; i++) {
        players[i].bytes = bytes;
        pthread_create(&players[i].thread, NULL, play, &players[i]);
        MUST(dealer->deal(dealer, i, &i, sizeof i, true));
    }
    for (int i = 0; i < parties; i++) {
        pthread_join(players[i].thread, NULL);
        cr_expect(players[i].right, "party %d of %d, %zu bytes", i, parties, bytes);
    }
}

static void play_rounds(int parties, size_t largest, int lanes) {
    host *hosts[MAX_PARTIES], *dealer = host_open_with_lanes(ROLE_DEALER, NULL, lanes);
    player players[MAX_PARTIES];
    channel *dealt[MAX_PARTIES];
    for (int i = 0; i < parties; i++) {
        hosts[i] = host_open_with_lanes(i, NULL, lanes);
        link_ends ends = hosts_link(hosts[i], dealer, 0);
        players[i] = (player){.index = i, .parties = parties, .dealer = ends.near};
        dealt[i] = ends.far;
        for (int earlier = 0; earlier < i; earlier++) {
            ends = hosts_link(hosts[earlier], hosts[i], 0);
            players[earlier].links[i] = ends.near;
            players[i].links[earlier] = ends.far;
        }
    }
    mesh dealing;
    mesh_init(&dealing, dealt, parties, NULL);
    const size_t sizes[] = {0, 1, 64, FRAME_MAX_DATA, largest, 7, lanes > 1 ? largest : 0};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        play_round(players, &dealing.transport, sizes[i]);
}

Test(mesh, three_parties_swap_more_than_a_window) {
    play_rounds(3, 2 * WINDOW_BYTES + 1, 1);
}

Test(mesh, three_parties_swap_more_than_the_windows_of_two_lanes) {
    play_rounds(3, 3 * WINDOW_BYTES / 2 + 1, 2);
}

Test(mesh, eight_parties_swap) {
    play_rounds(MAX_PARTIES, 3 * FRAME_MAX_DATA + 1, 1);
}

enum { MUCH = 2 * WINDOW_BYTES };

/* Party 1 needs its few bytes before a round, and party 0 reads its many only after that. */
static void *take_around_a_round(void *context) {
    player *self = context;
    mesh network;
    mesh_init(&network, self->links, self->parties, self->dealer);
    transport *own = &network.transport;
    uint8_t *dealt = malloc(MUCH);
    self->right = own->take(own, dealt, self->index ? 4 : 0) == CASTOR_OK &&
                  swap_with_all(self, own) &&
                  own->take(own, dealt, self->index ? 0 : MUCH) == CASTOR_OK;
    free(dealt);
    return NULL;
}

Test(mesh, a_dealer_that_must_wait_for_one_party_keeps_nothing_from_another) {
    host *dealer = host_open_with_lanes(ROLE_DEALER, NULL, 1);
    host *hosts[] = {host_open_with_lanes(0, NULL, 1), host_open_with_lanes(1, NULL, 1)};
    link_ends between = hosts_link(hosts[0], hosts[1], 0);
    player players[2];
    channel *dealt[2];
    for (int i = 0; i < 2; i++) {
        link_ends ends = hosts_link(hosts[i], dealer, 0);
        players[i] = (player){i, 2, 8, .dealer = ends.near};
        players[i].links[!i] = i ? between.far : between.near;
        dealt[i] = ends.far;
        pthread_create(&players[i].thread, NULL, take_around_a_round, &players[i]);
    }
    mesh dealing;
    mesh_init(&dealing, dealt, 2, NULL);
    uint8_t *bytes = pattern(MUCH, 0);
    MUST(dealing.transport.deal(&dealing.transport, 1, bytes, 4, false));
    MUST(dealing.transport.deal(&dealing.transport, 0, bytes, MUCH, true));
    free(bytes);
    for (int i = 0; i < 2; i++) {
        pthread_join(players[i].thread, NULL);
        cr_expect(players[i].right);
    }
}
