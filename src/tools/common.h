/* What the tools, and the programs built on them, take from inside the library. */
#ifndef IG_TOOLS_COMMON_H
#define IG_TOOLS_COMMON_H

#include "api/random_inputs.h"
#include "base/conventions.h"
#include "base/map.h"
#include "base/os.h"
#include "base/pattern.h"
#include "base/spelling.h"
#include "base/tensor.h"

#endif
