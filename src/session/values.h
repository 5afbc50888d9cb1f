/* Plain values on their way into a session. */
#ifndef CASTOR_SESSION_VALUES_H
#define CASTOR_SESSION_VALUES_H

#include "session/session.h"

/* How values of a type are held, with `frac` bits if they are floats. */
number_format format_of(castor_dtype dtype, int frac);

/* A variable of values that every party has. It keeps them in float64, beside party 0's words. */
castor_status variable_create_known(variable **out, castor_session *session, castor_device *device,
                                    const castor_shape *shape, number_format format,
                                    const double *values);

#endif
