// The yardstick for compile time: the project's dependencies as a host includes them, and nothing of nnx.
#include <archive.h>
#include <flatbuffers/flatbuffers.h>
#include <flatbuffers/flexbuffers.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>

#include <Eigen/Core>
#include <boost/graph/adjacency_list.hpp>
#include <boost/property_tree/xml_parser.hpp>
#include <nlohmann/json.hpp>
#include <range/v3/all.hpp>

int main() {}
