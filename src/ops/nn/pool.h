/* The attributes of the pools that also have a channels-last form. */
#ifndef IG_OPS_NN_POOL_H
#define IG_OPS_NN_POOL_H

#include "ops/nn/window.h"

#define IG_POOL_ATTRS                                                                              \
    IG_WINDOW_ATTRS, IG_REQUIRED("kernel_shape", IG_ATTR_INTS), IG_INT("ceil_mode", 0)
#define IG_MAX_POOL_ATTRS IG_POOL_ATTRS, IG_INT("storage_order", 0)
#define IG_AVERAGE_POOL_ATTRS IG_POOL_ATTRS, IG_INT("count_include_pad", 0)

#endif
