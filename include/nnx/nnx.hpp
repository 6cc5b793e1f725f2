#pragma once

#ifdef NNX_COMPILED
#include <nnx/compiled.hpp>
#else
#include <nnx/all.hpp>
#endif
