#include <string>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "kernels/support/checks.h"

namespace fastlite::kernels {
namespace {

constexpr int64_t kVisitsPerCheck = 4096;
constexpr size_t kMostBytes = size_t{1} << 28;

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
    list_grams(split_words(sentences[0]));
    std::vector<std::string_view> grams(ends_.size());
    for (size_t i = 0, start = 0; i < grams.size(); start = ends_[i++]) grams[i] = {&text_[start], ends_[i] - start};
    node.output().assign_strings({std::ssize(grams)}, grams);
  }

 private:
  void list_grams(const std::vector<std::string_view>& words) {
    text_.clear();
    ends_.clear();
    if (std::ssize(words) < size_) return;
    std::vector<int64_t> chosen;
    int64_t visits = 0;
    for (int64_t next = 0; next < std::ssize(words) || !chosen.empty(); ++next) {
      const bool in_reach = next < std::ssize(words) && (chosen.empty() || next - chosen.back() <= most_skipped_ + 1);
      if (in_reach && std::ssize(chosen) < size_) {
        if (++visits % kVisitsPerCheck == 0) check_interrupt();
        chosen.push_back(next);
        continue;
      }
      if (with_shorter_ || std::ssize(chosen) == size_) {
        for (const int64_t word : chosen) text_.append(words[word]).push_back(' ');
        text_.pop_back();
        ends_.push_back(text_.size());
        FL_CHECK(text_.size() <= kMostBytes, "its ", words.size(), " words make over ", kMostBytes,
                 " bytes of n-grams");
      }
      next = chosen.back();
      chosen.pop_back();
    }
  }

  int64_t size_;
  int64_t most_skipped_;
  bool with_shorter_;
  std::string text_;  // the n-grams, end to end
  std::vector<size_t> ends_;
};

const bool kRegistered = register_kernel<SkipGram>("SKIP_GRAM", {.types = "string"});

}  // namespace
}  // namespace fastlite::kernels
