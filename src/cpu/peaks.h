/* The CPU's peaks. */
#ifndef IG_CPU_PEAKS_H
#define IG_CPU_PEAKS_H

#include "backend/backend.h"

/* With the widest instruction set that is allowed. */
ig_peaks_fn ig_measure_cpu_peaks;

#endif
