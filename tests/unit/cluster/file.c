#include "cluster/cluster.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/util.h"
#include "tests/support/folder.h"
#include "tests/support/hosts.h"

SCRATCH_SUITE(cluster);

/* A capital letter after @ stands for a public key, always the same one. */
static castor_status parse(cluster_file **out, const char *pattern_text) {
    static key_pair keys[26];
    char text[4096], *end = text;
    for (const char *each = pattern_text; *each; each++) {
        if (*each != '@') {
            *end++ = *each;
            continue;
        }
        key_pair *key = &keys[*++each - 'A'];
        if (!memcmp(key, &(key_pair){0}, sizeof *key))
            MUST(key_generate(key));
        key_to_text(end, key->public_key);
        end += strlen(end);
    }
    *end = '\0';
    return cluster_parse(out, text, "c.ini");
}

#define PARTY_0 "[party.0]\naddress = a.example:7700\npublic_key = @A\n"
#define PARTY_1 "[party.1]\naddress = 192.0.2.1:7700\npublic_key = @B\n"
#define DEALER "[dealer]\naddress = [2001:db8::1]:7700\npublic_key = @C\n"
#define DAEMONS PARTY_0 PARTY_1 DEALER /* nine lines */

Test(cluster, reads_a_file_from_any_editor_in_any_order) {
    cluster_file *plain = NULL, *untidy = NULL;
    MUST(parse(&plain, DAEMONS));
    MUST(parse(&untidy, "\xef\xbb\xbf# ours\r\nversion = 1\r\n\r\n[user.ann]\r\n"
                        "  roles=client , owner ; both\r\n\tpublic_key = @D\r\n" DEALER PARTY_1
                        "[party.0] # the hospital\npublic_key=@A\naddress=A.Example:7700"));
    cr_expect(untidy->parties == 2 && untidy->user_count == 1);
    cr_expect_eq(untidy->users->rights, RIGHT_OWNER | RIGHT_CLIENT);
    cr_expect_str_eq(cluster_daemon(untidy, ROLE_DEALER)->address.host, "2001:db8::1");
    cr_expect_eq(cluster_find(untidy, plain->daemons[1].public_key)->role, 1);
    cr_expect_null(cluster_find(plain, untidy->users->public_key));
    cr_expect_arr_eq(plain->digest, untidy->digest, CLUSTER_DIGEST_BYTES);
    cr_expect_arr_eq(plain->address_digest, untidy->address_digest, CLUSTER_DIGEST_BYTES);
    cluster_free(untidy);
    MUST(parse(&untidy, PARTY_0 PARTY_1 "[dealer]\naddress = d:1\npublic_key = @E\n"));
    cr_expect_arr_neq(plain->digest, untidy->digest, CLUSTER_DIGEST_BYTES);
    cr_expect_arr_neq(plain->address_digest, untidy->address_digest, CLUSTER_DIGEST_BYTES);
    cluster_free(untidy);
    cluster_free(plain);
}

Test(cluster, has_an_address_for_each_replica) {
    char lists[3][(MAX_REPLICAS + 1) * 64] = {"", "", ""};
    for (int place = 0; place < 3; place++)
        for (int replica = 0; replica < MAX_REPLICAS; replica++)
            sprintf(strchr(lists[place], 0), "%scastor-%d.castor.of-the-hospital.svc.example:%d",
                    replica ? " ," : "", replica, 7700 + place);
    const char *const parties[] = {lists[0], lists[1]};
    MUST(castor_cluster_init(".", parties, 2, lists[2]));
    cluster_file *cluster = NULL;
    MUST(cluster_load(&cluster, "cluster.ini"));
    cr_expect_eq(cluster->replicas, MAX_REPLICAS);
    MUST(cluster_select(cluster, 31));
    const net_address *dealer = &cluster_daemon(cluster, ROLE_DEALER)->address;
    cr_expect_str_eq(dealer->host, "castor-31.castor.of-the-hospital.svc.example");
    cr_expect_eq(dealer->port, 7702);
    cluster_member first = cluster_daemon_in(cluster, 1, 0);
    cr_expect_str_eq(first.address.host, "castor-0.castor.of-the-hospital.svc.example");
    EXPECT_FAILURE(cluster_select(cluster, 32), CASTOR_INVALID, "there is no replica 32");
    cluster_free(cluster);
    sprintf(strchr(lists[2], 0), ",one.more:1");
    EXPECT_FAILURE(castor_cluster_init("b", parties, 2, lists[2]), CASTOR_INVALID, "at most 32");
}

Test(cluster, names_each_mistake_and_its_line) {
    static const char *const cases[][2] = {
        {DAEMONS "[usr.ann]\nroles = client\n", "c.ini, line 10: unknown section [usr.ann]"},
        {DAEMONS "[user.ann]\npublickey = @D\n", "line 11: unknown setting 'publickey'"},
        {DAEMONS "[user.ann]\nroles = admin\n", "line 11: unknown role 'admin'"},
        {DAEMONS "[user.ann]\nroles client\n", "line 11"},
        {DAEMONS "[user.ann\nroles = client\npublic_key = @D\n", "line 10"},
        {DAEMONS "[user.ann]\npublic_key = @D\n", "line 10: this section has no roles"},
        {DAEMONS "[user.ann]\n[user.bo]\n", "line 10: this section has no public_key"},
        {DAEMONS "[user.a b]\nroles = client\n", "line 10: a user's name"},
        {DAEMONS "[user.ann]\npublic_key = @B\n",
         "line 11: duplicate key: ann has the same one as"},
        {DAEMONS "[user.ann]\npublic_key = @D@D\n", "line 11: public_key must be"},
        {DAEMONS "[user.ann]\npublic_key = AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\n",
         "line 11: public_key must be"},
        {DAEMONS "address = d:1\n", "line 10: address is set twice"},
        {DAEMONS PARTY_1, "line 10: a second section for party 1"},
        {DAEMONS "[party.8]\naddress = d:1\n", "line 10: parties are numbered"},
        {DAEMONS "[party.2]\naddress = a.example:7700\n", "line 11: duplicate address"},
        {DAEMONS "[party.2]\naddress = b.example\n", "line 11: an address is HOST:PORT"},
        {DAEMONS "[party.2]\naddress = b:65536\n", "line 11: an address is HOST:PORT"},
        {DAEMONS "[party.2]\naddress = b:0\n", "line 11: a daemon's port"},
        {DAEMONS "[party.2]\naddress = ::1:7700\n", "line 11: an address starts"},
        {DAEMONS "[party.2]\naddress = tcp://b:7700\n", "line 11: an address starts"},
        {DAEMONS "[party.2]\naddress = [:7700\n", "line 11: an address starts"},
        {DAEMONS "[party.3]\naddress = d:1\npublic_key = @D\n", "has no [party.2]"},
        {PARTY_0 PARTY_1 "[dealer]\npublic_key = @A\n", "the dealer may not be a party too"},
        {PARTY_0 PARTY_1, "has no [dealer]"},
        {PARTY_0 DEALER, "has no [party.1]"},
        {"", "has no [party.0]"},
        {"version = 3\n" DAEMONS, "line 1: this castor reads only versions 1 and 2"},
        {DAEMONS "[party.2]\naddress = b:1, b:2\n", "line 11: every daemon has one address for"},
        {"[dealer]\naddress = b:1, b:1\n", "line 2: duplicate address"},
        {"[dealer]\naddress = b:1,\n", "line 2: an address is HOST:PORT"},
        {"[dealer]\naddress = b:1 b:2\n", "line 2: an address starts"},
        {"address = d:1\n" DAEMONS, "line 1: 'address' comes before any section"},
        {DAEMONS "[user.ann]\nroles = @A@A@A@A@A@A\n", "line 11: longer than"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cluster_file *cluster = NULL;
        EXPECT_FAILURE(parse(&cluster, cases[i][0]), CASTOR_INVALID, cases[i][1]);
        cluster_free(cluster);
    }
}

Test(cluster, never_repeats_a_pasted_private_key) {
    const char *const lines[] = {"@D", "castor-private-key-1 @D", "public_key = x @D",
                                 "roles = @D"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        char text[512];
        snprintf(text, sizeof text, DAEMONS "[user.ann]\n%s\n", lines[i]);
        cluster_file *cluster = NULL;
        EXPECT_FAILURE(parse(&cluster, text), CASTOR_INVALID, "line 11");
        for (const char *word = castor_error(); word; word = strchr(word + 1, ' '))
            cr_expect_lt(strcspn(word + 1, " "), 25, "%s", castor_error());
    }
}

Test(cluster, a_trial_has_matching_keys_and_overwrites_nothing) {
    const char *const parties[] = {"localhost:1", "[::1]:2"};
    MUST(castor_cluster_init(".", parties, 2, "127.0.0.1:3"));
    cluster_file *cluster = NULL;
    MUST(cluster_load(&cluster, "cluster.ini"));
    const char *const key_files[] = {"party0.key", "party1.key", "dealer.key", "admin.key"};
    const int roles[] = {0, 1, ROLE_DEALER, ROLE_USER};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        key_pair key;
        MUST(key_load(&key, key_files[i]));
        cr_expect_eq(cluster_find(cluster, key.public_key)->role, roles[i]);
    }
    cluster_free(cluster);
    unlink("party0.key");
    EXPECT_FAILURE(castor_cluster_init(".", parties, 2, "d:3"), CASTOR_INVALID, "party1.key");
    cr_expect(access("party0.key", F_OK) != 0 && access("party1.key", F_OK) == 0);
}

Test(cluster, a_key_file_is_private_and_whole) {
    char made[CASTOR_PUBLIC_KEY_TEXT], found[CASTOR_PUBLIC_KEY_TEXT];
    MUST(castor_key_generate(made, "admin.key"));
    EXPECT_FAILURE(castor_key_generate(found, "admin.key"), CASTOR_INVALID, "admin.key");
    MUST(castor_key_public(found, "admin.key"));
    cr_expect_str_eq(found, made);
    const mode_t open_modes[] = {0640, 0604, 0620};
    for (size_t i = 0; i < COUNT_OF(open_modes); i++) {
        chmod("admin.key", open_modes[i]);
        EXPECT_FAILURE(castor_key_public(found, "admin.key"), CASTOR_INVALID, "open to other");
    }
    chmod("admin.key", 0600);
    cr_assert_eq(truncate("admin.key", 40), 0);
    EXPECT_FAILURE(castor_key_public(found, "admin.key"), CASTOR_INVALID, "damaged");
    MUST(file_write("dealer.key", made, strlen(made), 0600));
    EXPECT_FAILURE(castor_key_public(found, "dealer.key"), CASTOR_INVALID, "not a private key");
}
