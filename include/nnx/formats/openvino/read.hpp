#pragma once

#include <nnx/formats/common/import.hpp>
#include <nnx/formats/openvino/graph_reader.hpp>
#include <nnx/formats/openvino/metadata.hpp>

namespace nnx::formats::openvino {

/// Checks the root element, and returns the IR version.
inline int64_t read_ir_version(xml::element net) {
  if (to_lower_case(std::string(net.name())) != "net")
    fail("the root element is ", quote(net.name()), "; expected 'net'");
  const int64_t version = read_integer(net, "version");
  if (version != 10 && version != 11) {
    fail("the file has IR version ", version, "; nnx reads versions 10 and 11",
         version < 10 ? "; convert the original model again with OpenVINO 2020.1 or later" : "");
  }
  return version;
}

inline openvino_graph read_model(const source& input, std::optional<source> weights_source) {
  blob content = input.content();
  // A model in memory consists of its XML, a zero byte and its weights.
  if (const size_t xml_size = input.path() || weights_source ? std::string_view::npos : content.text().find('\0');
      xml_size != std::string_view::npos) {
    weights_source = content.slice(xml_size + 1, content.size() - xml_size - 1);
    content = content.slice(0, xml_size);
  }
  throw_if_detected(detect_unsupported_file_type(content));
  const xml::document document(content.text());
  content.release_pages();
  const xml::element net = document.root();
  const int64_t version = read_ir_version(net);
  weights_file weights(input, weights_source);
  for (const xml::element channel : net.get_child("pre-process").get_children("channel"))
    require(!channel.get_child("mean"), "nnx does not support <mean> values in <pre-process>");
  const auto native = std::make_shared<native_content>();
  native->is_from_model_optimizer =
      version == 10 || net.get_child("meta_data") || net.get_child("rt_info").get_child("MO_version");
  openvino_graph model = graph_reader(net, weights, *native, version).read();
  if (const auto path = weights.get_path()) model.info.files.push_back(*path);
  model.info.native_format = openvino_traits::name;
  model.info.name = net.find_attribute("name").value_or("");
  read_metadata(net.get_child("rt_info"), {}, model.info);
  native->metadata = model.info.metadata;
  native->description = model.info.description;
  for (const xml::element section : net.get_children()) {
    if (!is_one_of(section.name(), "layers edges pre-process")) native->sections.emplace_back(section);
  }
  list_native_content(*native, model.info);
  model.info.native_data = native;
  return model;
}

}  // namespace nnx::formats::openvino
