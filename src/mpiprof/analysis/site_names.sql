-- What each call site is called: by its line, or else by its symbol or module and an offset.

CREATE TEMP TABLE site_names AS
SELECT rank, site, function, module, address, file, line,
    CASE WHEN line IS NOT NULL AND call_sites.symbol IS NOT NULL THEN call_sites.symbol
         ELSE coalesce(call_sites.symbol || printf('+0x%x', "offset"),
                       coalesce(parse_filename(module) || '+', '') || printf('0x%x', address))
    END AS name,
    coalesce(parse_filename(file) || ':' || line, name) AS place,
    function || ' (' || place || ')' AS call, process
FROM stored.mpi_totals LEFT JOIN stored.call_sites USING (module, address);
