/* What the tools, and the programs built on them, take from the base layer. */
#ifndef IG_TOOLS_COMMON_H
#define IG_TOOLS_COMMON_H

#include "base/map.h"
#include "base/os.h"
#include "base/tensor.h"

#endif
