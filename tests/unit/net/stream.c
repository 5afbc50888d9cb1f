#include "net/connection/stream.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/util.h"
#include "tests/support/hosts.h"

TestSuite(stream, .timeout = 90);

enum { THREADS = 8, TRIES = 150 };

static void *close_soon(void *socket) {
    stream_close(socket);
    return NULL;
}

static void *give_up_often(void *url) {
    size_t failures = 0;
    for (int i = 0; i < TRIES; i++) {
        stream *socket = NULL;
        pthread_t closer;
        if (stream_create(&socket, NULL) != CASTOR_OK)
            return NULL;
        if (i % 2)
            pthread_create(&closer, NULL, close_soon, socket);
        failures += stream_connect(socket, url, 0.001) != CASTOR_OK;
        if (i % 2)
            pthread_join(closer, NULL);
        stream_free(socket);
    }
    return failures > TRIES / 2 ? url : NULL;
}

/* A port that accepts no one soon stops answering. A dialer freed too early aborts the process. */
Test(stream, a_connect_may_time_out_or_be_closed_at_any_moment) {
    uint16_t port = 0;
    int full = tcp_listen(&port);
    char url[URL_BYTES];
    snprintf(url, sizeof url, "tcp://127.0.0.1:%u", port);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, give_up_often, url);
    for (int i = 0; i < THREADS; i++) {
        void *mostly_failed = NULL;
        pthread_join(threads[i], &mostly_failed);
        cr_expect_not_null(mostly_failed);
    }
    close(full);
}

static void *speak_and_reset(void *context) {
    int caller = accept(*(int *)context, NULL, NULL);
    setsockopt(caller, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    recv(caller, &(char){0}, 1, 0);
    send(caller, "busy", 4, 0);
    close(caller);
    return NULL;
}

Test(stream, the_last_words_before_a_reset_are_read) {
    uint16_t port = 0;
    int listening = tcp_listen(&port);
    char url[URL_BYTES], got[4];
    snprintf(url, sizeof url, "tcp://127.0.0.1:%u", port);
    for (int i = 0; i < 100; i++) {
        pthread_t peer;
        stream *socket = NULL;
        pthread_create(&peer, NULL, speak_and_reset, &listening);
        MUST(stream_create(&socket, NULL));
        MUST(stream_connect(socket, url, 60));
        MUST(stream_write(socket, "", 1));
        MUST(stream_read(socket, got, sizeof got));
        cr_expect_neq(stream_read(socket, got, 1), CASTOR_OK);
        pthread_join(peer, NULL);
        stream_free(socket);
    }
    close(listening);
}
