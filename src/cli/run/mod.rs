//! `gpumem run`: programs, scenarios and experiments, one or many.

mod answer;
mod expect;
mod options;
mod output;
mod patch_file;
mod program;
mod program_report;
mod save;
mod scenario;
mod sources;
mod subject;

pub use options::Options;

use self::answer::Answer;
use self::options::Format;
use self::output::Output;
use self::patch_file::PatchFile;
use self::program::Inputs;
use self::save::Destination;
use self::subject::{Content, Subject};
use super::client::Client;
use super::interrupt::{catch_signals, is_interrupted};
use super::target::Needs;
use super::terminal::{Exit, print_json};
use super::{Failure, batch};

pub fn run(options: Options) -> Result<Exit, Failure> {
    let options = &options.settle();
    let subjects = subject::find_all(&options.subjects, &options.with);
    let patch_file = options.patch.as_deref().map(|path| PatchFile::create(path, options.inputs())).transpose()?;
    let is_alone = options.subjects.len() == 1 && !subject::is_folder(&options.subjects[0]);
    if let (true, Content::Unreadable(why)) = (is_alone, &subjects[0].content) {
        if options.format() == Format::Json {
            print_json(&output::own_problem(why))?;
        }
        return Err(why.as_str().into());
    }
    options.check_usage(&subjects, is_alone).unwrap_or_else(|error| error.exit());
    let inputs = Inputs::read(options, is_alone, patch_file)?;
    let needs = Needs {
        programs: subjects.iter().any(Subject::is_program),
        runners: options.jobs,
        programs_at_once: Some(options.jobs().min(subjects.len()) as u32),
        limits: options.limits.clone(),
        is_unconfined: options.no_sandbox,
    };
    let connection = options.target.connect_for(needs)?;
    if options.cuda {
        return scenario::export(&connection.client, &subjects[0], options.fixed);
    }
    // Only a program has a scratch folder to clear away, and findings so far.
    if subjects.iter().any(Subject::is_program) {
        catch_signals()?;
    }
    let mut output = Output::new(options.format(), is_alone);
    let subfolders = save::subfolders(&Vec::from_iter(subjects.iter().map(|subject| subject.label.as_str())));
    let work = Vec::from_iter(subjects.iter().zip(&subfolders));
    let ask = |&(subject, subfolder): &(&Subject, &String)| {
        let destination = Destination::new(options.output_dir.as_deref(), (!is_alone).then_some(subfolder));
        ask(&connection.client, subject, &inputs, destination, options.predict)
    };
    batch::in_order(&work, options.jobs(), ask, |answer| inputs.bars.suspend(|| output.add(answer)))?;
    let exit = output.finish()?;
    inputs.patch_file.as_ref().map(PatchFile::finish).transpose()?;
    options.silencing.write(output.remarks())?;
    Ok(if is_interrupted() { Exit::Interrupted } else { exit })
}

fn ask(client: &Client, subject: &Subject, inputs: &Inputs, destination: Destination, predict: bool) -> Answer {
    let label = &subject.label;
    let answer = match &subject.content {
        _ if is_interrupted() => Err("it was interrupted before it began".into()),
        Content::Experiment => scenario::run_experiment(client, label, predict),
        Content::ExperimentFile(experiment) => scenario::run_experiment_file(client, label, experiment, predict),
        Content::Scenario(text) => scenario::run(client, label, text, predict),
        Content::Program { path, text } => inputs.run(client, label, path.as_deref(), text, destination),
        Content::Unreadable(why) => Err(why.as_str().into()),
    };
    answer.unwrap_or_else(|failure| Answer::could_not_run(label, &failure))
}
