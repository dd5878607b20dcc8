# Finding an MSVC toolset and entering it.

$listSettings = 'PATH', 'INCLUDE', 'EXTERNAL_INCLUDE', 'LIB', 'LIBPATH'

# Every toolset that compiles for x64, with the version of its cl. One Visual Studio may hold several.
function Get-Toolsets {
    $vswhere = Find-Program "${env:ProgramFiles(x86)}/Microsoft Visual Studio/Installer/vswhere.exe", 'vswhere.exe'
    if (-not $vswhere) { return }
    $query = '-all', '-products', '*', '-prerelease', '-format', 'json', '-utf8'  # -all: also one that awaits a restart
    $json = Invoke-Program $vswhere $query "$vswhere failed. Update the Visual Studio Installer." $utf8
    foreach ($instance in (ConvertFrom-Json $json)) {
        $tools = Get-Path $instance.installationPath 'VC/Tools/MSVC'
        $vcvars = Get-Path $instance.installationPath 'VC/Auxiliary/Build/vcvarsall.bat'
        if (-not ([IO.Directory]::Exists($tools) -and [IO.File]::Exists($vcvars))) { continue }
        foreach ($folder in [IO.Directory]::GetDirectories($tools)) {
            $name = [IO.Path]::GetFileName($folder)
            $bin = Get-Path $folder 'bin/Hostx64/x64'
            if ([IO.File]::Exists("$bin/cl.exe") -and $name -match '^14(\.\d+\.\d+)$') {
                [pscustomobject]@{ Version = [version]"19$($Matches[1])"; Name = $name; Bin = $bin; Vcvars = $vcvars }
            }
        }
    }
}

# The planned toolset, else the newest of those inside one of the spans.
function Select-Toolset([version]$Planned, [hashtable[]]$Spans, [string]$Remedy) {
    $installed = @(Get-Toolsets | Sort-Object Version -Descending)
    $fit = @($installed | Where-Object {
            $version = $_.Version
            $Spans | Where-Object { $version -ge $_.First -and $version -lt $_.Stop }
        })
    if (-not $fit) {
        $found = if ($installed) { $installed.Version -join ', ' } else { 'none' }
        throw "no installed MSVC toolset fits this plan (installed: $found). $Remedy"
    }
    $exact = @($fit | Where-Object { $_.Version -eq $Planned })
    $near = @($fit | Where-Object { $_.Version.Minor -eq $Planned.Minor })
    ($exact + $near + $fit)[0]
}

# Undoes a developer prompt: vcvarsall would keep its Visual Studio, and add to its lists.
function Exit-Toolset {
    $roots = @($env:VSINSTALLDIR, $env:WindowsSdkDir | Where-Object { $_ })
    foreach ($name in $listSettings) {
        Set-Folders $name @(Get-Folders $name | Where-Object {
                $folder = $_
                -not ($roots | Where-Object { $folder.StartsWith($_, [StringComparison]::OrdinalIgnoreCase) })
            })
    }
    $theirs = '^(_*VSCMD_|VCTools|VCVARS_|V[CS](IDE)?INSTALLDIR$|VS\d+COMNTOOLS$|VisualStudioVersion$|' +
        'DevEnvDir$|WindowsSdk|WindowsLibPath$|UCRTVersion$|UniversalCRTSdkDir$|Platform$)'
    Clear-Setting @((Get-Settings).Keys -match $theirs)
}

# The variables that vcvarsall leaves. It starts from bare lists, as it fails on a PATH that is long
# or holds quotes; the lists that come back hold only its own folders.
function Read-Vcvars($Toolset) {
    $saved = Get-Settings
    $system = @('System32', '.', 'System32/Wbem', 'System32/WindowsPowerShell/v1.0' |
            ForEach-Object { Get-Path $env:SystemRoot $_ })
    $lines = New-Object Collections.ArrayList
    try {
        Clear-Setting $listSettings
        Clear-Setting @($saved.Keys | Where-Object { $saved[$_] -match '[\r\n]' })  # they would come back cut
        Set-Folders PATH $system
        $env:VSCMD_SKIP_SENDTELEMETRY = '1'
        $env:ENVSOLVE_VCVARS = $Toolset.Vcvars  # through a variable, a % in the path stays a %
        # /u: the output is UTF-16, whatever the code page. /d: no AutoRun, such as conda's hook.
        $line = '/d /u /v:off /s /c ""%ENVSOLVE_VCVARS%" x64 -vcvars_ver=' + $Toolset.Name + ' & set"'
        Invoke-Program (Get-Path $env:SystemRoot 'System32/cmd.exe') -Line $line `
            -Failure "cmd.exe could not run $($Toolset.Vcvars)." -Encoding ([Text.Encoding]::Unicode) |
            ForEach-Object { $lines.AddRange($_ -split '\r?\n') }
    }
    finally { Restore-Settings $saved }
    $found = @{}
    foreach ($text in $lines) {
        if ($text -match '^([\w()]+)=(.*)$') { $found[$Matches[1]] = $Matches[2] }
    }
    # Its exit code says nothing, so it is judged by what it set.
    if ($found['VCToolsVersion'] -ne $Toolset.Name) {
        $said = @($lines -match '^\[ERROR') -join ' '
        throw "$($Toolset.Vcvars) did not enter toolset $($Toolset.Name). Repair Visual Studio in its installer. $said"
    }
    $found['PATH'] = @($found['PATH'].Split($pathSeparator) | Where-Object { $system -notcontains $_ }) -join $pathSeparator
    'ENVSOLVE_VCVARS', 'PROMPT' | ForEach-Object { $found.Remove($_) }
    $found
}

function Enter-Toolset($Toolset) {
    Exit-Toolset
    foreach ($entry in (Read-Vcvars $Toolset).GetEnumerator()) {
        if ($listSettings -notcontains $entry.Key) { Set-Setting $entry.Key $entry.Value }
        else { Add-Folders $entry.Key.ToUpperInvariant() $entry.Value.Split($pathSeparator) }
    }
    if (-not (Get-Folders INCLUDE | Where-Object { [IO.File]::Exists("$_/corecrt.h") })) {
        throw 'no Windows SDK is installed. In the Visual Studio Installer, add the newest "Windows SDK" component.'
    }
    $env:ENVSOLVE_MSVC = "$($Toolset.Version)"
}
