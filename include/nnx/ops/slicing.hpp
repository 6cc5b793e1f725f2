#pragma once

// Includes all ops that select, pad or rearrange elements.

#include <nnx/ops/indexing.hpp>
#include <nnx/ops/pad.hpp>
#include <nnx/ops/rearrange.hpp>
#include <nnx/ops/slice.hpp>
