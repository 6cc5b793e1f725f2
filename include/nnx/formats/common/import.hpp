#pragma once

// Everything that a reader needs: the input, attribute getters, import rules and the importer.
#include <nnx/io/location.hpp>
#include <nnx/legalize/attribute_reader.hpp>
#include <nnx/legalize/importer.hpp>
