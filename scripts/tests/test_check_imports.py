"""The import check finds the cycles and the dependencies that it is there to find."""

import unittest

from scripts.check_imports import check_dependencies, find_cycles


class CheckImports(unittest.TestCase):
    def test_a_cycle_is_found_however_the_import_is_spelled(self):
        root = "mod a; mod b; pub use a::A;"
        for b in ["use crate::A;", "use super::{a::{self, A}};", "fn f() { crate::a::g() }"]:
            cycles = list(find_cycles({(): root, ("a",): "use crate::b::B;", ("b",): b}))
            self.assertEqual(cycles, ["these modules import each other: a -> b -> a"], b)

    def test_a_parent_and_its_child_can_form_a_cycle(self):
        sources = {(): "mod a; struct Root(a::A);", ("a",): "use crate::Root;"}
        self.assertEqual(len(list(find_cycles(sources))), 1)

    def test_a_module_may_export_a_function_of_its_own_name(self):
        self.assertEqual(list(find_cycles({(): "mod a; pub use a::a;", ("a",): "use crate::Root;"})), [])

    def test_comments_strings_and_unit_tests_import_nothing(self):
        b = '// crate::a::A\nconst S: &str = "crate::a::A";\n#[cfg(test)]\nmod tests {\n use crate::a::A; }'
        self.assertEqual(list(find_cycles({(): "", ("a",): "use crate::b::B;", ("b",): b})), [])

    def test_a_crate_may_use_only_what_is_below_it(self):
        faults = check_dependencies("feedmill-engine", ["feedmill-store", "feedmill-queue", "tokio", "clap"])
        self.assertEqual([fault.split()[5] for fault in faults], ["feedmill-queue;", "clap;"])
