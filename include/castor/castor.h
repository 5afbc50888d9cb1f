/* All of castor, for C and C++. Compile and link with `pkg-config --cflags --libs castor`. */
#ifndef CASTOR_CASTOR_H
#define CASTOR_CASTOR_H

#include "castor/array.h"
#include "castor/bench.h"
#include "castor/client.h"
#include "castor/cluster.h"
#include "castor/daemon.h"
#include "castor/device.h"
#include "castor/grad.h"
#include "castor/io.h"
#include "castor/joint.h"
#include "castor/key.h"
#include "castor/model.h"
#include "castor/session.h"
#include "castor/share.h"
#include "castor/status.h"
#include "castor/stream.h"
#include "castor/table.h"
#include "castor/tensor.h"

#endif
