#include "model/identify.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"
#include "model/schema.h"

namespace fastlite::model {
namespace {

constexpr size_t kIdentifierOffset = 4;
constexpr size_t kHeaderSize = 8;
constexpr size_t kExaminedBytes = 1024;

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_web_page(std::string_view head) {
  std::string lowered(head);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return contains(lowered, "<!doctype html") || contains(lowered, "<html") || lowered.starts_with("<?xml");
}

// Protocol buffers start with their first field, a small version number here, and the tag of a later one.
bool starts_with_version(std::string_view head, std::string_view next_tags) {
  return head.size() > 2 && head[0] == '\x08' && head[1] > 0 && head[1] < 32 && contains(next_tags, head.substr(2, 1));
}

std::string_view describe_zip(std::string_view content) {
  // The directory of names is at the end.
  const std::string_view names = content.substr(content.size() - std::min(content.size(), 4 * kExaminedBytes));
  if (contains(names, "model.weights.h5")) return "a Keras archive; convert it with tf.lite.TFLiteConverter";
  if (contains(content.substr(0, kExaminedBytes), "data.pkl")) return "a PyTorch checkpoint; convert it to .tflite";
  return "a zip archive (as a MediaPipe .task bundle is); unpack it and load a .tflite file from inside";
}

std::string_view describe(std::string_view content) {
  const std::string_view head = content.substr(0, kExaminedBytes);
  if (head.empty()) return "empty";
  if (head.starts_with("version ") && contains(head, "git-lfs")) {
    return "a Git LFS pointer; fetch the model with `git lfs pull`";
  }
  // Bundles pad their first entry with a few zeros, to align it.
  if (contains(head.substr(0, kHeaderSize), "PK\x03\x04")) return describe_zip(content);
  if (head.starts_with("\x89HDF")) return "a Keras HDF5 file; convert it with tf.lite.TFLiteConverter";
  if (head.starts_with("\x1f\x8b")) return "a gzip archive; unpack it first";
  if (head.starts_with("GGUF")) return "a GGUF model";
  if (head.starts_with("LITERTLM")) return "a LiteRT-LM bundle; extract a .tflite file from it";
  if (head.starts_with("\x08\x01\x12")) return "a TensorFlow SavedModel; convert it with tf.lite.TFLiteConverter";
  if (starts_with_version(head, "\x12\x1a\x22\x28\x32\x3a\x42")) return "an ONNX model; convert it to .tflite";
  if (is_web_page(head)) return "a web page; download the raw file instead";
  if (head.size() < kHeaderSize) return "cut short";
  if (std::ranges::all_of(head, [](unsigned char c) { return std::isprint(c) != 0 || std::isspace(c) != 0; })) {
    return "text";
  }
  return "in an unknown format, without the identifier TFL3";
}

}  // namespace

void require_tflite(std::string_view content) {
  if (content.size() >= kHeaderSize && content.substr(kIdentifierOffset).starts_with(kFileIdentifier)) return;
  reject("this is not a TensorFlow Lite model: the file is ", describe(content));
}

}  // namespace fastlite::model
