// Tokens by tenant and model.

// A row for each pair of a tenant and a model that has used anything, the largest first.
function usageRows(counts) {
  const pairs = groupBy(counts.series("baton_usage_tokens_total"),
    ({ labels }) => JSON.stringify([labels.tenant, labels.model]));
  const rows = [...pairs.values()].map((kinds) => {
    const row = { ...kinds[0].labels, prompt: 0, cached: 0, output: 0, reasoning: 0 };
    for (const { labels, value } of kinds) row[labels.kind] = value;
    return { ...row, tokens: row.prompt + row.output };
  });
  return rows.filter((row) => row.tokens).sort((a, b) => b.tokens - a.tokens);
}

function describeUsage(rows, period) {
  const total = (kind) => sum(rows, (row) => row[kind]);
  const tenants = [...groupBy(rows.filter((row) => row.tenant), (row) => row.tenant)]
    .map(([name, own]) => ({ name, tokens: sum(own, (row) => row.tokens) }))
    .sort((a, b) => b.tokens - a.tokens);
  const [largest] = tenants;
  return paragraph(
    tenants.length > 1 && [html("b", {}, named(largest.name)),
      ` used the most of ${plural(tenants.length, "tenant")}: `,
      `${percent(largest.tokens / total("tokens"))} of all tokens. `],
    `Clients sent ${compact(total("prompt"))} prompt tokens ${period}, `,
    `${percent(total("cached") / total("prompt"))} of them cached, `,
    `and got ${compact(total("output"))} output tokens.`,
    !largest &&
      html("span", { class: "faint" }, " Add ", code("tenants"), " to the config to tell clients apart."));
}

function usageView({ history, models }) {
  const isRecent = byId("period").value === "recent";
  const period = isRecent ? history.period : "since baton started";
  const rows = usageRows(isRecent ? history.recent : history.totals);
  if (!rows.length) return paragraph(`No tokens were used ${period}.`);
  const allTokens = sum(rows, (row) => row.tokens);
  const hasTenants = rows.some((row) => row.tenant);
  const columns = [
    hasTenants && textColumn("Tenant", (row) => named(row.tenant || UNKNOWN)),
    (!hasTenants || models.length > 1) && textColumn("Model", (row) => named(row.model)),
    numberColumn("Share of tokens", (row) => [percent(row.tokens / allTokens), bar(row.tokens / allTokens)]),
    numberColumn("New prompt", (row) => count(row.prompt - row.cached)),
    numberColumn("Cached prompt", (row) => count(row.cached)),
    numberColumn("Hit rate", (row) => percent(row.cached / row.prompt)),
    numberColumn("Output", (row) => count(row.output)),
    rows.some((row) => row.reasoning) && numberColumn("Of it reasoning", (row) => count(row.reasoning)),
  ];
  const matching = rows.filter((row) => matchesFilter(byId("usage-filter").value, row.tenant, row.model));
  return [
    describeUsage(rows, period),
    matching.length
      ? shortened("usage", matching, 8, (shown) => table("Tokens by tenant and model", columns, shown))
      : aside("No tenant or model that has used tokens matches the filter."),
  ];
}
