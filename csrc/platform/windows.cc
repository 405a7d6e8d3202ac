// Windows 10 and later.
#ifdef _WIN32

#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <process.h>
#include <windows.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "platform/platform.h"
#include "platform/replace_file.h"

namespace fastlite::platform {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kLongestTransfer = size_t{1} << 30;  // a count has 32 bits

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }
HANDLE as_handle(intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

[[noreturn]] void throw_reason(DWORD error) {
  // The system's own texts are translated and end in a line break, and the commonest case should read as elsewhere.
  if (error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND) {
    throw std::runtime_error("No such file or directory");
  }
  std::array<wchar_t, 256> wide{};
  const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const auto length = static_cast<int>(FormatMessageW(flags, nullptr, error, 0, wide.data(), wide.size(), nullptr));
  std::string reason(3 * wide.size(), '\0');
  reason.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), length, reason.data(), static_cast<int>(reason.size()),
                                    nullptr, nullptr));
  throw std::runtime_error(reason + "(error " + std::to_string(error) + ")");
}

// From UTF-8 as os.fsencode writes it. The system's converter would replace a lone surrogate, which a name may hold.
std::wstring widened(std::string_view path) {
  std::wstring wide;
  while (!path.empty()) {
    const auto lead = static_cast<uint8_t>(path[0]);
    const size_t length = std::max(std::countl_one(lead), 1);
    const auto continues = [](char byte) { return (byte & 0xC0) == 0x80; };
    if (continues(path[0]) || length > std::min<size_t>(path.size(), 4) ||
        !std::ranges::all_of(path.substr(1, length - 1), continues)) {
      throw std::runtime_error("its name is not UTF-8");
    }
    char32_t code = length == 1 ? lead : lead & (0x7F >> length);
    for (const char byte : path.substr(1, length - 1)) code = code << 6 | (byte & 0x3F);
    if (code > 0xFFFF) {
      wide += static_cast<wchar_t>(0xD800 + ((code - 0x10000) >> 10));
      code = 0xDC00 + (code & 0x3FF);
    }
    wide += static_cast<wchar_t>(code);
    path.remove_prefix(length);
  }
  return wide;
}

// Null unless the handle is that of a file on a disk.
std::optional<BY_HANDLE_FILE_INFORMATION> describe(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileType(file) != FILE_TYPE_DISK || GetFileInformationByHandle(file, &facts) == 0) return std::nullopt;
  return facts;
}

uint64_t size_of(const BY_HANDLE_FILE_INFORMATION& facts) { return joined(facts.nFileSizeHigh, facts.nFileSizeLow); }

uint64_t modified(const BY_HANDLE_FILE_INFORMATION& facts) {
  return joined(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime);
}

bool write_all(HANDLE file, std::string_view rest) {
  for (DWORD count = 0; !rest.empty(); rest.remove_prefix(count)) {
    if (WriteFile(file, rest.data(), std::min(rest.size(), kLongestTransfer), &count, nullptr) == 0) return false;
  }
  return true;
}

struct WindowsThread final : Thread {
  ~WindowsThread() override {
    if (handle == nullptr) return;
    WaitForSingleObject(handle, INFINITE);
    CloseHandle(handle);
  }
  std::function<void()> function;
  HANDLE handle = nullptr;
};

}  // namespace

// Committed pages are still taken only when they are touched.
void* map_pages(size_t bytes, bool /*present*/) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void* pages, size_t /*bytes*/) { VirtualFree(pages, 0, MEM_RELEASE); }

void populate_pages(std::span<const std::byte> /*bytes*/) {}

void discard_pages(std::span<const std::byte> bytes) {
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t first = (address + kPageBytes - 1) / kPageBytes * kPageBytes;
  const uintptr_t last = (address + bytes.size()) / kPageBytes * kPageBytes;
  if (first >= last) return;
  void* const pages = reinterpret_cast<void*>(first);
  VirtualAlloc(pages, last - first, MEM_RESET, PAGE_READWRITE);
  VirtualUnlock(pages, last - first);  // on pages that are not locked, this takes them out of the working set
}

void trim_heap() { _heapmin(); }

// Without backup semantics a directory would be refused as "access denied".
File::File(const std::string& path)
    : handle_(reinterpret_cast<intptr_t>(CreateFileW(widened(path).c_str(), GENERIC_READ,
                                                     FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                                     OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr))) {
  if (as_handle(handle_) == INVALID_HANDLE_VALUE) throw_reason(GetLastError());
  const auto facts = describe(as_handle(handle_));
  if (!facts || (facts->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    CloseHandle(as_handle(handle_));
    throw std::runtime_error(facts ? "it is a directory" : "it is not a regular file");
  }
  version_ = {size_of(*facts), modified(*facts)};
}

File::~File() { CloseHandle(as_handle(handle_)); }

bool File::read(uint64_t offset, std::span<std::byte> out) const {
  for (DWORD count = 0; !out.empty(); offset += count, out = out.subspan(count)) {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(offset);
    place.OffsetHigh = static_cast<DWORD>(offset >> 32);
    const auto wanted = static_cast<DWORD>(std::min(out.size(), kLongestTransfer));
    if (ReadFile(as_handle(handle_), out.data(), wanted, &count, &place) == 0 || count == 0) return false;
  }
  return true;
}

bool File::unchanged() const {
  const auto facts = describe(as_handle(handle_));
  return facts && version_ == Version{size_of(*facts), modified(*facts)};
}

void replace_file(const std::string& path, std::string_view content) {
  const std::wstring target = widened(path);
  const std::wstring temporary =
      target + L"." + std::to_wstring(GetCurrentProcessId()) + L"-" + std::to_wstring(now_ns());
  HANDLE file = CreateFileW(temporary.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) throw_reason(GetLastError());
  DWORD error = write_all(file, content) ? 0 : GetLastError();
  if (CloseHandle(file) == 0 && error == 0) error = GetLastError();
  if (error == 0 && MoveFileExW(temporary.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING) == 0) {
    error = GetLastError();
  }
  if (error == 0) return;
  DeleteFileW(temporary.c_str());
  throw_reason(error);
}

// The system's scheduler already prefers the fast cores for a busy thread.
std::unique_ptr<Thread> Thread::start(std::function<void()> function, int /*team_size*/) {
  constexpr unsigned kStackBytes = 2 << 20;
  const auto run = [](void* self) -> unsigned {
    static_cast<WindowsThread*>(self)->function();
    return 0;
  };
  auto thread = std::make_unique<WindowsThread>();
  thread->function = std::move(function);
  thread->handle = reinterpret_cast<HANDLE>(
      _beginthreadex(nullptr, kStackBytes, run, thread.get(), STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr));
  if (thread->handle == nullptr) return nullptr;
  return thread;
}

void yield_thread() { SwitchToThread(); }

void sleep_forever() {
  while (true) Sleep(INFINITE);
}

int fork_generation() { return 0; }

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

int64_t coarse_now_ns() { return std::chrono::nanoseconds(std::chrono::milliseconds(GetTickCount64())).count(); }

bool has_feature(ArmFeature /*feature*/) { return false; }

size_t cache_bytes(int level) {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> entries(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (GetLogicalProcessorInformation(entries.data(), &bytes) == 0) return 0;
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) {
    return entry.Relationship == RelationCache && entry.Cache.Level == level && entry.Cache.Type != CacheInstruction;
  });
  return found != entries.end() ? found->Cache.Size : 0;
}

}  // namespace fastlite::platform

#endif
