#include "payroll.h"

void Payroll::hire(const std::string &id, long salary) {
    salaries[id] = salary;
    hired++;
}

bool Payroll::isWorker(const std::string &id) const {
    return salaries.count(id) != 0;
}

long Payroll::getSalary(const std::string &id) const {
    if (!isWorker(id))
        return 0;
    return salaries.at(id);
}

long Payroll::getAverageSalary(const std::vector<std::string> &ids) const {
    long totalSalary = 0;
    int workers = 0;
    for (const std::string &id : ids) {
        long salary = getSalary(id);
        if (salary == 0)
            continue;
        totalSalary += salary;
        workers++;
    }
    if (workers == 0)
        return 0;
    return totalSalary / workers;
}
