#include "hub/pages/html.h"

#include <event2/http.h>
#include <fmt/format.h>

#include "base/text.h"

namespace tracegpu {
namespace {

constexpr std::string_view fleet_style =
#include "fleet_style.inc"
    ;

std::string escaped(std::string_view text) {
  const Owned<char, free> html(evhttp_htmlescape(valid_utf8(text).c_str()));
  return html.get();
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump();
}

std::string query_of(const std::map<std::string, std::string>& parameters) {
  std::string query;
  for (const auto& [name, value] : parameters) {
    const Owned<char, free> key(evhttp_encode_uri(name.c_str())), encoded(evhttp_encode_uri(value.c_str()));
    if (!value.empty()) query += fmt::format("{}{}={}", query.empty() ? "?" : "&amp;", key.get(), encoded.get());
  }
  return query;
}

std::string whole_page(std::string_view title, std::string_view current, std::string_view content) {
  std::string tabs;
  for (const Table& table : all_tables())
    tabs += fmt::format(R"(<a href="{}"{}>{}</a>)", table.name, table.name == current ? R"( aria-current="page")" : "",
                        table.title);
  return fmt::format(
      R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">)"
      "<title>{} - "
      "trace-gpu</title><style>{}</style><header><b>trace-gpu</b><nav>{}</nav></header><main>{}</main></html>\n",
      escaped(title), fleet_style, tabs, content);
}

std::string plot_of(const Json& counts) {
  constexpr int height = 24, step = 5;
  const double most = std::max(1.0, std::max_element(counts.begin(), counts.end())->get<double>());
  std::string bars;
  for (std::size_t i = 0; i < counts.size(); i++) {
    const double tall = std::ceil(counts[i].get<double>() / most * height);
    if (tall > 0)
      bars += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}"><title>{}</title></rect>)", i * step,
                          height - tall, step - 1, tall, count_of(counts[i], "job"));
  }
  return fmt::format(R"(<svg class="plot" role="img" aria-label="Jobs over time" width="{}" height="{}">{}</svg>)",
                     counts.size() * step, height, bars);
}

std::string cell_of(std::string_view column, const Json& row) {
  const Json& value = row.at(std::string(column));
  if (column == "plot") return plot_of(value);
  const std::string text = text_of(value);
  const auto link = [](const std::string& target, std::string_view words) {
    return fmt::format(R"(<a href="{}">{}</a>)", target, escaped(words));
  };
  const auto search = [&](const char* by) { return "jobs" + query_of({{by, text}}); };
  if (column == "job")
    return link("job-" + text_of(row.at("id")), text.empty() ? "pid " + text_of(row.at("pid")) : shortened(text, 40));
  if (text.empty()) return {};
  if (column == "signature") return link(search("cause"), text.substr(0, 8));
  if (column == "host" || column == "node") return link(search("node"), text);
  if (column == "user") return link(search("user"), text);
  if (column == "cause" && row.contains("settled") && row.at("settled") == false)
    return R"(<span class="quiet">gathering evidence</span>)";
  if (column == "cause" && row.contains("confidence"))
    return fmt::format(R"({} <span class="quiet">{}</span>)", link(search("cause"), text),
                       escaped(text_of(row.at("confidence"))));
  if (column == "summary") return row.value("settled", true) ? escaped(shortened(text, 240)) : "";
  return escaped(column == "time" || column.ends_with("_seen") || column == "last_loss" ? text.substr(0, text.find('+'))
                                                                                        : text);
}

std::string heading_of(std::string_view column) {
  std::string words(column == "plot" ? "over time" : column == "gpu" ? "GPU" : column);
  std::ranges::replace(words, '_', ' ');
  words[0] = static_cast<char>(std::toupper(words[0]));
  return words;
}

std::string form_of(const Table& table, const Filters& filters) {
  std::string fields;
  for (const std::string_view name : table.filters) {
    const auto given = filters.typed.find(std::string(name));
    const char* hint = name == "since"   ? (table.name == "jobs" ? "2h, yesterday" : "28d")
                       : name == "until" ? "now"
                                         : "";
    fields += fmt::format(R"(<label>{}<input name="{}" value="{}" placeholder="{}"></label>)", heading_of(name), name,
                          given != filters.typed.end() ? escaped(given->second) : "", hint);
  }
  return fmt::format(R"(<form class="toolbar">{}<button>Search</button><a href="{}.json{}">JSON</a></form>)", fields,
                     table.name, query_of(filters.typed));
}

}  // namespace

std::string table_page(const Table& table, const Filters& filters, const Json& rows) {
  std::string html = fmt::format(R"(<h1>{}</h1><p class="quiet">{} Times are in UTC.</p>{})", table.title,
                                 escaped(table.explanation), form_of(table, filters));
  if (rows.empty()) return whole_page(table.title, table.name, html + R"(<p class="card">There are none.</p>)");
  html += R"(<div class="wide"><table><thead><tr>)";
  for (const std::string_view column : table.columns)
    html += fmt::format(R"(<th class="is-{}">{}</th>)", column, heading_of(column));
  html += "</tr></thead><tbody>";
  for (const Json& row : rows) {
    html += "<tr>";
    for (const std::string_view column : table.columns)
      html += fmt::format(R"(<td class="is-{}">{}</td>)", column, cell_of(column, row));
    html += "</tr>";
  }
  html += "</tbody></table></div>";
  if (table.name == "jobs" && rows.size() == Table::most_jobs) {
    std::map<std::string, std::string> next = filters.typed;
    next["before"] = text_of(rows.back().at("id"));
    html += fmt::format(R"(<p><a href="jobs{}">Older jobs</a></p>)", query_of(next));
  }
  return whole_page(table.title, table.name, html);
}

std::string job_page(const Json& job) {
  // The timeline of more recordings than this takes seconds to draw, so it waits to be asked for.
  constexpr std::size_t most_drawn_at_once = 16;
  const auto field = [&](const char* key) { return escaped(text_of(job.at(key))); };
  const std::string self = "job-" + field("id");
  const std::string title =
      job.at("job").is_null() ? "Process " + text_of(job.at("pid")) : "Job " + text_of(job.at("job"));
  std::string html =
      fmt::format(R"(<section class="card incident"><h1>{}</h1><span class="quiet">user {}, on {}, {} UTC</span>)",
                  escaped(title), field("user"), count_of(job.at("nodes"), "node"), cell_of("time", job));
  if (job.at("settled") == false)
    return whole_page(
        title, "jobs",
        html + "<p>Its nodes are being asked for their evidence. Load this page again in a few seconds.</p></section>");
  html += fmt::format("<p>{}: {}</p><p>Where: {} on {}. Blame: {}{}. Action: {}.{}</p>", cell_of("cause", job),
                      field("summary"), job.at("rank").is_null() ? "process " + field("pid") : "rank " + field("rank"),
                      cell_of("host", job), field("blame"),
                      job.at("blamed_host").is_null() ? "" : " (" + field("blamed_host") + ")", field("action"),
                      job.at("root") == true ? "" : " The cause may lie on a node that sent no evidence.");
  for (const Json& note : job.at("notes")) html += fmt::format(R"(<p class="quiet">{}</p>)", escaped(text_of(note)));
  const std::size_t recordings = job.at("recordings").size();
  if (recordings == 0)
    return whole_page(title, "jobs",
                      html + fmt::format(R"(<p class="quiet">No recording of it is kept.</p></section><pre>{}</pre>)",
                                         field("report")));
  html += fmt::format(
      R"(<p class="toolbar"><a href="{0}.html">Report and timeline</a><a href="{0}.txt">Text</a><a href="{0}.json">JSON</a>)"
      R"(<a href="{0}.tgpu" download>{1}</a><a href="{0}.pftrace" download>Perfetto trace</a></p></section>)",
      self, count_of(recordings, "recording"));
  html += recordings <= most_drawn_at_once
              ? fmt::format(R"(<iframe title="The joined report" src="{}.html"></iframe>)", self)
              : fmt::format("<pre>{}</pre>", field("report"));
  return whole_page(title, "jobs", html);
}

std::string message_page(std::string_view message) {
  return whole_page("Error", "", fmt::format(R"(<p class="card incident">{}</p>)", escaped(printable(message))));
}

}  // namespace tracegpu
