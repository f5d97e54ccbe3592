#include "base/hash.hpp"

#include <random>

namespace mw {

const std::array<u64, 4> kHashKey = [] {
#ifdef MASKWRIGHT_TRAINING
  std::mt19937 device;  // This build is never installed, and has to count the same steps each time.
#else
  std::random_device device;
#endif
  std::array<u64, 4> key;
  for (u64& word : key) word = u64(device()) << 32 | device();
  return key;
}();

}  // namespace mw
