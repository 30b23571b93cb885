// The control of `where`. Its model is a list of alternatives, each a list of `{field, test, values}`.

import { isObject } from "../base/api.js";
import { h } from "../base/dom.js";
import { button, input, select, tick } from "../base/parts.js";
import { field as own } from "../records/difference.js";
import { text } from "../records/records.js";
import { adder, fieldPicker, line } from "./controls.js";

/** Stands for the lower of `price` and `sale_price`. No field has this name. */
const PAID = " paid";
const SOLD_OUT = "out_of_stock";
/** Each test is named by the path to its operand. */
const TESTS = {
  is: "is",
  "not is": "is not",
  contains: "contains",
  "not contains": "does not contain",
  gte: "is at least",
  lte: "is at most",
  gt: "is more than",
  lt: "is less than",
  "present true": "is filled",
  "present false": "is empty",
  matches: "matches the pattern",
};
const takesSeveral = (test) => /\b(is|contains)$/.test(test);
const isNumeric = (test) => /^(gt|lt)e?$/.test(test);

function readTests(field, tests, prefix = "") {
  if (!isObject(tests)) return [{ field, test: `${prefix}is`, values: [tests].flat() }];
  if (prefix && Object.keys(tests).length > 1) return [{ field, test: "unknown" }];
  return Object.entries(tests).flatMap(([name, operand]) => {
    if (name === "not") return readTests(field, operand, `${prefix}not `);
    const [test, values] = name === "present" ? [`present ${operand}`, []] : [name, [operand].flat()];
    return [{ field, test: prefix + test, values }];
  });
}

function readAlternative(table) {
  const rows = isObject(table) ? Object.entries(table).flatMap(([field, tests]) => readTests(field, tests)) : [{}];
  const least = (field, test) => rows.find((row) => row.field === field && row.test === test);
  const [price, sale] = [least("price", "gte"), least("sale_price", "not lt")];
  if (!price || !sale || text(price.values[0]) !== text(sale.values[0])) return rows;
  price.field = PAID;
  return rows.filter((row) => row !== sale);
}

function operand({ test, values }) {
  if (test.startsWith("present")) return test.endsWith("true");
  if (values.some((value) => text(value).trim() === "")) throw "give each condition a value, or remove it";
  // A comma with one or two digits after it can only be a decimal one.
  const number = (value) => (/^-?\d{1,12}([.,]\d{1,2})?$/.test(text(value).trim()) ? Number(text(value).replace(",", ".")) : value);
  return isNumeric(test) ? number(values[0]) : values.length === 1 ? values[0] : values;
}

function writeAlternative(rows) {
  const tests = new Map();
  const add = (field, name, value) => {
    const known = tests.get(field) ?? {};
    const joins = name === "not" && "not" in known && !isObject(known.not) && !isObject(value);
    if (!joins && (name in known || "is" in known || (name === "is" && tests.has(field)))) {
      throw `two conditions on ${field} cannot be combined; use one`;
    }
    tests.set(field, { ...known, [name]: joins ? [known.not, value].flat() : value });
  };
  for (const row of rows) {
    if (!row.field) throw "choose a field for each condition, or remove it";
    const [value, [name, inner]] = [operand(row), row.test.split(" ")];
    if (row.field === PAID) add("sale_price", "not", { lt: value });
    add(row.field === PAID ? "price" : row.field, name, inner === "contains" ? { contains: value } : value);
  }
  return Object.fromEntries([...tests].map(([field, all]) => [field, "is" in all ? all.is : all]));
}

function valueControls(row, label, { change, words, resultFields }) {
  const allowed = own(words, row.field);
  const example = resultFields.find(({ path }) => path === row.field)?.examples?.[0];
  const control = (value, index) => {
    const attributes = { "aria-label": `${label}: value${index ? ` ${index + 1}` : ""}` };
    const type = change((typed) => (row.values[index] = typed));
    const chooser = allowed && /\bis$/.test(row.test) && select(attributes, [["", "Choose…"], ...allowed.map((word) => [word, word])], text(value), type);
    return [index > 0 && h("span.soft", "or"), chooser || input({ ...attributes, placeholder: example }, text(value), type)];
  };
  return [
    row.values.map(control),
    takesSeveral(row.test) && button("button.plain", "or…", change(() => row.values.push(""))),
    row.values.length > 1 && button("button.plain", "One less", change(() => row.values.pop())),
  ];
}

function condition(rows, index, label, context) {
  const [row, { change, isProduct, resultFields }] = [rows[index], context];
  const fields = [...(isProduct ? [{ path: PAID, label: "what the buyer pays" }] : []), ...resultFields];
  const pick = change((field) => Object.assign(row, { field, values: [""] }, field === PAID ? { test: "gte" } : { test: "is" }));
  const tests = Object.entries(TESTS).filter(([test]) => row.field !== PAID || test === "gte");
  const retest = change((test) => {
    const values = test.startsWith("present") ? [] : takesSeveral(test) && row.values.length ? row.values : [row.values[0] ?? ""];
    Object.assign(row, { test, values });
  });
  return line(
    context,
    rows,
    index,
    label.toLowerCase(),
    fieldPicker({ "aria-label": `${label}: field` }, fields, row.field, pick),
    select({ "aria-label": `${label}: test` }, tests, row.test, retest),
    valueControls(row, label, context),
  );
}

/** The two things that most shops leave out. Each stands for one row. */
function shortcuts(rows, { change }) {
  const soldOut = rows.find(({ field, test, values }) => field === "availability" && test === "not is" && values.join() === SOLD_OUT);
  const paid = rows.find(({ field }) => field === PAID);
  const replace = (old, row) => rows.splice(old ? rows.indexOf(old) : rows.length, old ? 1 : 0, ...(row ? [row] : []));
  const leaveOut = change((is) => replace(soldOut, is && { field: "availability", test: "not is", values: [SOLD_OUT] }));
  const setLeast = change((typed) => replace(paid, typed !== "" && { field: PAID, test: "gte", values: [typed] }));
  return h(
    "div.controls",
    tick("Leave out what is sold out", Boolean(soldOut), leaveOut),
    h("label.tick", "Leave out what costs less than", input({ inputmode: "decimal", size: 6 }, paid && text(paid.values[0]), setLeast)),
  );
}

export const filter = {
  read(value) {
    const alternatives = [value ?? {}].flat().map(readAlternative);
    return alternatives.length && alternatives.flat().every(({ test }) => Object.hasOwn(TESTS, test)) ? alternatives : null;
  },

  write(alternatives) {
    const tables = alternatives.filter((rows) => rows.length).map(writeAlternative);
    return tables.length > 1 ? tables : (tables[0] ?? null);
  },

  render(alternatives, context) {
    const blank = () => ({ field: "", test: "is", values: [""] });
    const alternative = (rows, number) => {
      const before = alternatives.slice(0, number).flat().length;
      return [
        rows.length > 0 && h("p.soft", number ? "Or else, keep it if all of these hold:" : "Keep a record if all of these hold:"),
        rows.map((_, index) => condition(rows, index, `Condition ${before + index + 1}`, context)),
        (rows.length > 0 || !number) && adder(context, "Add a condition", rows, blank()),
      ];
    };
    return [
      context.isProduct && alternatives.slice(1).flat().length === 0 && shortcuts(alternatives[0], context),
      alternatives.map(alternative),
      alternatives[0].length > 0 && adder(context, "Add an alternative", alternatives, [blank()]),
    ];
  },
};
