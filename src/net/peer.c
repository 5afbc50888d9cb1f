#include "net/peer.h"

const char *role_name(int role) {
    static const char *const parties[MAX_PARTIES] = {"party 0", "party 1", "party 2", "party 3",
                                                     "party 4", "party 5", "party 6", "party 7"};
    if (role >= 0 && role < MAX_PARTIES)
        return parties[role];
    return role == ROLE_DEALER ? "dealer" : "client";
}
