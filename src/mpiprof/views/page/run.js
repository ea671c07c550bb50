// What ran, where, and what was lost.

function drawRun() {
  const { run, facts } = data;
  const release = (version) => `CUDA ${Math.floor(version / 1000)}.${Math.floor((version % 1000) / 10)}`;
  const entries = [
    ["Command", run.command],
    ["Launcher", facts.launcher],
    ["Started", facts.started_unix_ms && new Date(facts.started_unix_ms).toUTCString()],
    ["Status", run.status + (run.exit_code === null ? "" : `, exit status ${run.exit_code}`)],
    ["MPI", facts.mpi_library],
    ["Driver", facts.driver_version && `${release(facts.driver_version)}, with CUPTI API ${facts.cupti_version}`],
    ["mpiprof", facts.mpiprof_version],
    ["Cost of profiling", run.overhead_ns !== null && `About ${duration(run.overhead_ns)} of a rank's time`],
    ["Trace", `${counted(run.events, "event")}, and ${count(run.events_dropped)} dropped`],
    ["Other losses", `${counted(facts.gpu_records_dropped ?? 0, "GPU record")} dropped, ${counted(facts.ranks_incomplete, "rank")} missing or cut off`],
    ["Counters", run.counters_coverage !== null && `Measured kernels hold ${percent(100 * run.counters_coverage)} of the kernel time`],
    ["Launches", run.sync && "Made synchronous by --sync"],
    ...Object.entries(facts.environment),
  ].filter(([, value]) => value);
  const columns = [
    { title: "Host", key: "host", isText: true },
    { title: "GPUs", key: "gpus", isText: true },
    { title: "Ranks", key: "ranks" },
    { title: "First rank", key: "first_rank", show: rankNumber },
    { title: "Did not exit with 0", key: "unfinished" },
    { title: "Clock error", key: "clock_error_ns", show: duration },
  ];
  section("run").append(
    element("dl", {}, ...entries.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    heading("Hosts"),
    table(columns, data.hosts),
    firstRowsNote(data.hosts, "hosts") || "",
  );
}
