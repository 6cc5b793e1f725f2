#pragma once

// Everything that a writer needs: export rules, the legalizer, target passes, value names and the output.
#include <nnx/graph/names.hpp>
#include <nnx/io/location.hpp>
#include <nnx/legalize/exporter.hpp>
#include <nnx/passes/pass.hpp>
