#pragma once

#include <nnx/convert.hpp>
#include <nnx/driver/compose.hpp>
#include <nnx/driver/option_table.hpp>
#include <nnx/driver/verify_models.hpp>
#include <nnx/graph/draw.hpp>
#include <nnx/ops/parse.hpp>
#include <nnx/passes/generate_names.hpp>
#include <nnx/passes/remove_passthroughs.hpp>
#include <nnx/pipeline.hpp>
#include <nnx/trace.hpp>
