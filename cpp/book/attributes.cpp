#include "book/attributes.h"

#include <algorithm>

#include "book/huge_pages.h"

namespace shunlu {
namespace {

constexpr size_t kCacheLineBytes = 64;

}  // namespace

AttributesPtr Attributes::make(Span<Entry> entries, std::string_view text) {
  const size_t count = entries.size();
  const size_t bytes = sizeof(Attributes) + 8 * ((count + 1) / 2 + 2 * count) + text.size();
  auto* const made = new (huge_pages()->allocate(bytes, kCacheLineBytes)) Attributes;
  made->count_ = count, made->text_size_ = text.size();
  uint64_t digest = 0;
  for (size_t i = 0; i < count; ++i) {
    const_cast<float*>(made->numbers())[i] = static_cast<float>(entries[i].number);
    const_cast<uint64_t*>(made->words())[i] = entries[i].word;
    const_cast<uint64_t*>(made->keys())[i] = entries[i].key;
    digest = (digest ^ digest >> 29) * 0x9e3779b97f4a7c15 + entries[i].key;
  }
  made->keys_digest_ = digest | 1;
  std::copy(text.begin(), text.end(), const_cast<char*>(made->text().data()));
  const auto release = [bytes](Attributes* block) {
    huge_pages()->deallocate(block, bytes, kCacheLineBytes);
  };
  return {made, release, HugePageAllocator<Attributes>()};
}

Index Attributes::position_of(uint64_t key) const {
  const Index position = std::find(keys(), keys() + count_, key) - keys();
  return position < count_ ? position : kNone;
}

}  // namespace shunlu
