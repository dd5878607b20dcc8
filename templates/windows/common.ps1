# This runs on Windows PowerShell 5.1 and on PowerShell 7. Paths go through .NET, since most cmdlets
# take [ and ] for wildcards.

$ErrorActionPreference = 'Stop'
$utf8 = New-Object Text.UTF8Encoding $false
$pathSeparator = [IO.Path]::PathSeparator

function Get-Path([string]$Folder, [string]$Name) {
    [IO.Path]::GetFullPath([IO.Path]::Combine($Folder, $Name))
}

function Read-Text([string]$Path) {
    if ([IO.File]::Exists($Path)) { [IO.File]::ReadAllText($Path).Trim() } else { '' }
}

function Write-Text([string]$Path, [string]$Text) {
    $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($Path))
    [IO.File]::WriteAllText($Path, "$Text`n", $utf8)
}

function Get-Digest([string]$Text) {
    $hash = [Security.Cryptography.SHA256]::Create().ComputeHash($utf8.GetBytes($Text))
    [BitConverter]::ToString($hash).Replace('-', '').ToLowerInvariant()
}

function Get-Setting([string]$Name) { [string][Environment]::GetEnvironmentVariable($Name) }

# An empty value removes the variable.
function Set-Setting([string]$Name, [string]$Value) {
    if ($Value) { [Environment]::SetEnvironmentVariable($Name, $Value) }
    else { [Environment]::SetEnvironmentVariable($Name, [NullString]::Value) }
}

function Clear-Setting([string[]]$Names) { foreach ($name in $Names) { Set-Setting $name '' } }

function Get-Settings {
    $settings = @{}
    foreach ($entry in [Environment]::GetEnvironmentVariables().GetEnumerator()) {
        $settings[$entry.Key] = $entry.Value
    }
    $settings
}

function Restore-Settings([hashtable]$Saved) {
    Clear-Setting @((Get-Settings).Keys | Where-Object { -not $Saved.ContainsKey($_) })
    foreach ($entry in $Saved.GetEnumerator()) { Set-Setting $entry.Key $entry.Value }
}

function Get-Folders([string]$Name) {
    (Get-Setting $Name).Split($pathSeparator) | ForEach-Object { $_.Trim('"') } | Where-Object { $_ }
}

function Set-Folders([string]$Name, [string[]]$Folders) {
    Set-Setting $Name (@($Folders | Where-Object { $_ } | Select-Object -Unique) -join $pathSeparator)
}

# Puts folders first in a list such as PATH, and drops any other that holds the file $Rival.
function Add-Folders([string]$Name, [string[]]$Folders, [string]$Rival) {
    $rest = @(Get-Folders $Name | Where-Object { -not [IO.File]::Exists("$_/$Rival") })
    Set-Folders $Name ($Folders + $rest)
}

# The first of these paths, or of these names on PATH, that is a file.
function Find-Program([string[]]$Names) {
    foreach ($name in $Names) {
        $places = if ($name -match '[\\/]') { $name } else { Get-Folders PATH | ForEach-Object { "$_/$name" } }
        foreach ($place in $places) {
            if ([IO.File]::Exists($place)) { return [IO.Path]::GetFullPath($place) }
        }
    }
}

# One argument of a command line, as the C runtime reads it back.
function Format-Argument([string]$Text) {
    if ($Text -and $Text -notmatch '[\s"]') { return $Text }
    '"' + ($Text -replace '(\\*)"', '$1$1\"' -replace '(\\+)\z', '$1$1') + '"'
}

# Runs a program, and throws $Failure unless it succeeds. Given an encoding, returns its output.
# PowerShell's own way will not do: 5.1 loses the quotes inside an argument, and takes a line on a
# redirected stderr for a failure.
function Invoke-Program {
    param([string]$Program, [string[]]$Arguments, [string]$Failure, [Text.Encoding]$Encoding, [string]$Line)
    if (-not $Line) { $Line = @($Arguments | ForEach-Object { Format-Argument $_ }) -join ' ' }
    $start = New-Object Diagnostics.ProcessStartInfo $Program, $Line
    $start.UseShellExecute = $false
    if ($Encoding) {
        $start.RedirectStandardOutput = $true
        $start.StandardOutputEncoding = $Encoding
    }
    $process = [Diagnostics.Process]::Start($start)
    $output = if ($Encoding) { $process.StandardOutput.ReadToEnd().Trim() }
    $process.WaitForExit()
    if ($output) { $output }
    if ($process.ExitCode -ne 0) { throw $Failure }
}

# The folder that was asked for: by $env:ENVSOLVE_PREFIX, else $Default.
function Get-Prefix([string]$Default) {
    $asked = if ($env:ENVSOLVE_PREFIX) { $env:ENVSOLVE_PREFIX.Trim('"') } else { $Default }
    (Get-Path (Get-Location -PSProvider FileSystem).ProviderPath $asked).TrimEnd('\', '/')
}

# nvcc and torch's build files break on spaces and on letters outside ASCII, and cl.exe opens no
# path longer than 259 characters, of which headers and objects need nearly 200.
function Test-Plain([string]$Path) { $Path.Length -le 64 -and $Path -cmatch '^[A-Za-z0-9:\\/._+~-]+\z' }

# Where the environment for a prefix really is: there if that path is plain or holds one, else in a store.
function Get-RealPrefix([string]$Prefix) {
    if (Test-Plain $Prefix) { return $Prefix }
    $isMade = [IO.Directory]::Exists("$Prefix/envsolve")
    if ($isMade -and -not (Get-Item -Force -LiteralPath $Prefix).LinkType) { return $Prefix }
    $name = (Get-Digest $Prefix.ToLowerInvariant()).Substring(0, 12)
    $own = Get-Path $env:LOCALAPPDATA 'envsolve'
    if (Test-Plain (Get-Path $own $name)) { return Get-Path $own $name }
    # The user's own folder is not plain either. A random name keeps others from making ours first.
    $record = Get-Path $own 'store.txt'
    if (-not (Read-Text $record)) {
        Write-Text $record (Get-Path $env:ProgramData "envsolve-$([Guid]::NewGuid().ToString().Substring(0, 8))")
    }
    Get-Path (Read-Text $record) $name
}

# The folder that the last setup used, unless $env:ENVSOLVE_PREFIX names another. .prefix also says
# for whom it was, since a repo may have been copied.
function Find-Prefix([string]$Out) {
    $last, $for = (Read-Text "$Out/.prefix") -split '\r?\n'
    if ($last -and -not $for) { $for = [IO.Path]::GetDirectoryName($last) }
    $moved = -not [IO.File]::Exists("$for/envsolve.json") -and [IO.Directory]::Exists("$last/envsolve")
    Get-Prefix $(if ($last -and ($for -eq $Out -or $moved)) { $last } else { "$Out/env" })
}
