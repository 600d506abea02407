# The C++ under sanitizers. Each build goes into a copy of the package under build/sanitize/, which
# PYTHONPATH puts before the installed one, in the tests and in the servers that they start.

ADDRESS_TESTS ?= tests/roads tests/matching tests/live_traffic tests/features tests/models \
  tests/fuzz \
  $(addprefix tests/rpc/services/matching/test_,$(addsuffix .py,assign booking parsing searches service)) \
  tests/rpc/test_no_map.py tests/rpc/services/test_roads.py tests/rpc/services/test_traffic.py \
  tests/rpc/runtime/test_decoding.py
THREAD_TESTS ?= tests/matching/test_index.py tests/matching/test_book.py \
  tests/matching/test_road_index.py tests/matching/test_batches.py tests/matching/test_lanes.py \
  tests/matching/assignment tests/rpc/services/matching/test_assign.py \
  tests/rpc/services/matching/test_booking.py tests/rpc/services/matching/test_searches.py \
  tests/rpc/services/test_roads.py tests/rpc/services/test_traffic.py

address_FLAGS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
address_RUNTIME := libasan.so
thread_FLAGS := -fsanitize=thread
thread_RUNTIME := libtsan.so

SANITIZE_INCLUDES = $(patsubst -I%,-isystem %,$(shell $(BIN)/python -m pybind11 --includes))
SANITIZE_LEVEL := -O1

# Python is not built with the sanitizer, so its runtime is preloaded, and libstdc++ for it to find
# `throw`. Python frees little at exit, so leaks are not sought. Reports go to files, where those
# of a server show too. A model's file may ask for any amount of memory, and must hear no.
# gRPC would start threads in a forked child, which the thread sanitizer does not allow.
sanitizer_options = log_path=$(CURDIR)/build/sanitize/$(1)/report
sanitized_pytest = sh -c 'rm -f build/sanitize/$(1)/report.*; \
  PYTHONPATH=$(CURDIR)/build/sanitize/$(1) OPENBLAS_NUM_THREADS=1 GRPC_ENABLE_FORK_SUPPORT=0 \
  ASAN_OPTIONS=$(sanitizer_options):detect_leaks=0:allocator_may_return_null=1 \
  UBSAN_OPTIONS=$(sanitizer_options):print_stacktrace=1 \
  TSAN_OPTIONS=$(sanitizer_options):suppressions=$(CURDIR)/cpp/thread_sanitizer.supp \
  LD_PRELOAD="$(foreach name,$($(1)_RUNTIME) libstdc++.so,$(shell $(CXX) -print-file-name=$(name)))" \
  $(BIN)/pytest --capture=sys "$$@"; status=$$?; \
  ! cat build/sanitize/$(1)/report.* 2>/dev/null | grep . && exit $$status' --

.PHONY: sanitize-address sanitize-thread

sanitize-address: build/sanitize/address/package
	$(call sanitized_pytest,address) $(ADDRESS_TESTS)

sanitize-thread: build/sanitize/thread/package
	$(call sanitized_pytest,thread) $(THREAD_TESTS)

define sanitized_build
# The bindings hold no logic, and optimising pybind11 is most of the build's time.
build/sanitize/$(1)/cpp/bindings/%.o: SANITIZE_LEVEL := -O0

build/sanitize/$(1)/%.o: %.cpp | .venv/installed-dev
	@mkdir -p $$(@D)
	$$(CXX) -std=c++17 $$(SANITIZE_LEVEL) -g1 -fno-omit-frame-pointer -fPIC -fvisibility=hidden -MMD -MP \
	  -D_GLIBCXX_ASSERTIONS $$($(1)_FLAGS) -Icpp $$(SANITIZE_INCLUDES) -c $$< -o $$@

build/sanitize/$(1)/native.so: $(patsubst %.cpp,build/sanitize/$(1)/%.o,$(filter %.cpp,$(CPP)))
	$$(CXX) -shared $$($(1)_FLAGS) $$^ -o $$@

.PHONY: build/sanitize/$(1)/package
build/sanitize/$(1)/package: build/sanitize/$(1)/native.so
	rm -rf $$(@D)/shunlu
	cp -RLp server/shunlu $$(@D)/shunlu
	rm -f $$(@D)/shunlu/*.so
	cp $$< $$(@D)/shunlu/_native.so
endef

$(foreach kind,address thread,$(eval $(call sanitized_build,$(kind))))
-include $(wildcard build/sanitize/*/cpp/*/*.d)
