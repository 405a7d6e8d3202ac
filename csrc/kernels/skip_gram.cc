#include <string>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "kernels/checks.h"

namespace fastlite::kernels {
namespace {

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// As in LiteRT, a space at the very start belongs to the first word, and drops it unless it is also the last.
std::vector<std::string_view> split_words(std::string_view sentence) {
  std::vector<std::string_view> words;
  size_t start = 0;
  for (size_t at = 1; at < sentence.size(); ++at) {
    if (!is_space(sentence[at])) continue;
    if (!is_space(sentence[start])) words.push_back(sentence.substr(start, at - start));
    start = at + 1;
  }
  if (start < sentence.size()) words.push_back(sentence.substr(start));
  return words;
}

// Lists the n-grams of a sentence that skip at most so many words at a time, each after its own extensions.
class SkipGram final : public Kernel {
 public:
  explicit SkipGram(const Node& node)
      : size_(node.options().integer("ngram_size")),
        most_skipped_(node.options().integer("max_skip_size")),
        with_shorter_(node.options().boolean("include_all_ngrams")) {}

  void infer(Node& node) override {
    node.expect_counts(1, 1);
    expect_type(node.input(), {DType::kString}, "the input");
    expect_type(node.output(), {DType::kString}, "the output");
    FL_CHECK(size_ > 0, "ngram_size is ", size_, "; expected at least 1");
  }

  void eval(Node& node) override {
    const std::vector<std::string_view> sentences = node.input().strings();
    FL_CHECK(!sentences.empty(), "the input has shape ", node.input().shape, "; expected a sentence");
    const std::vector<std::string> grams = list_grams(split_words(sentences[0]));
    const std::vector<std::string_view> views(grams.begin(), grams.end());
    node.output().assign_strings({std::ssize(views)}, views);
  }

 private:
  std::vector<std::string> list_grams(const std::vector<std::string_view>& words) const {
    std::vector<std::string> grams;
    if (std::ssize(words) < size_) return grams;
    std::vector<int64_t> chosen;
    int64_t bytes = 0;
    for (int64_t next = 0; next < std::ssize(words) || !chosen.empty(); ++next) {
      const bool in_reach = next < std::ssize(words) && (chosen.empty() || next - chosen.back() <= most_skipped_ + 1);
      if (in_reach && std::ssize(chosen) < size_) {
        chosen.push_back(next);
        continue;
      }
      check_interrupt();
      if (with_shorter_ || std::ssize(chosen) == size_) {
        std::string& gram = grams.emplace_back();
        for (const int64_t word : chosen) gram.append(word == chosen[0] ? "" : " ").append(words[word]);
        bytes += std::ssize(gram) + sizeof gram;
        FL_CHECK(bytes <= INT32_MAX, "its ", words.size(), " words make more n-grams than a tensor can hold");
      }
      next = chosen.back();
      chosen.pop_back();
    }
    return grams;
  }

  int64_t size_;
  int64_t most_skipped_;
  bool with_shorter_;
};

const bool kRegistered = register_kernel<SkipGram>("SKIP_GRAM", {.types = "string"});

}  // namespace
}  // namespace fastlite::kernels
