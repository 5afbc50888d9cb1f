/* How castor reports failure. No function exits or prints. */
#ifndef CASTOR_STATUS_H
#define CASTOR_STATUS_H

#ifdef __cplusplus
#define CASTOR_API extern "C" __attribute__((visibility("default")))
#else
#define CASTOR_API __attribute__((visibility("default")))
#endif

typedef enum castor_status {
    CASTOR_OK = 0,
    CASTOR_INVALID = 1,   /* a bad call, file, model or value */
    CASTOR_NO_MEMORY = 2, /* on the host or on a device */
    CASTOR_IO = 3,        /* the operating system refused */
    CASTOR_DEVICE = 4,    /* a device is missing or has failed */
    CASTOR_NETWORK = 5,   /* a peer is unreachable, has gone or broke the protocol */
    CASTOR_DENIED = 6,    /* this key may not do that */
    CASTOR_BUSY = 7,      /* a daemon has no room now; a later try may work */
    CASTOR_CANCELLED = 8
} castor_status;

/* One line on the calling thread's latest failure, valid until its next call into castor. */
CASTOR_API const char *castor_error(void);

/* The library's version, such as "1.2.3". */
CASTOR_API const char *castor_version(void);

#endif
