# embed_report_page(OUT) joins the page's files into one, and writes that as a C++ string literal. The modules become
# one script, so that a build needs no bundler: their top-level names must differ.
function(embed_report_page out)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  # Each comes after those that it imports.
  set(modules data.js dom.js rows.js room.js painter.js timeline.js details.js chain.js bars.js findings.js tree.js
              stacks.js main.js)
  set(script "")
  foreach(file page.html page.css ${modules})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
  endforeach()
  foreach(module ${modules})
    file(READ ${folder}/${module} source)
    string(REGEX REPLACE "\nimport [^;]*;" "" source "${source}")
    string(REPLACE "\nexport " "\n" source "${source}")
    string(APPEND script "${source}\n")
  endforeach()
  file(READ ${folder}/page.css style)
  file(READ ${folder}/page.html page)
  string(REPLACE [[<link rel="stylesheet" href="page.css" />]] "<style>\n${style}</style>" page "${page}")
  string(REPLACE [[<script type="module" src="main.js">]] "<script type=\"module\">\n${script}" page "${page}")
  file(CONFIGURE OUTPUT ${out} CONTENT "R\"page(@page@)page\"\n" @ONLY)
endfunction()
